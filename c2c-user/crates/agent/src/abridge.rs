//! Bounds the size of a report that has to stay in memory. No finding's cost changes.

use c2c_report::{Access, DETAILED_FINDINGS, Report};
use rustc_hash::FxHashSet;

/// Past these, a finding wastes too little to matter.
const MAX_FINDINGS: usize = 500;
const DETAILED: SizeLimit = SizeLimit { lines: 4, accesses: 128 };
/// This is enough to say what a finding is.
const BRIEF: SizeLimit = SizeLimit { lines: 1, accesses: 8 };

/// How many lines a finding keeps, and how many accesses each of those lines keeps.
#[derive(Clone, Copy)]
struct SizeLimit {
    lines: usize,
    accesses: usize,
}

pub fn abridge(report: &mut Report) {
    report.findings.truncate(MAX_FINDINGS);
    report.findings.iter_mut().for_each(|finding| finding.lines.clear());
    report.lines.retain_mut(|line| {
        let Some(index) = line.finding else { return false };
        let limit = if index < DETAILED_FINDINGS { DETAILED } else { BRIEF };
        let finding = report.findings.get_mut(index).filter(|it| it.lines.len() < limit.lines);
        let Some(finding) = finding else { return false };
        finding.lines.push(line.address);
        if line.accesses.len() > limit.accesses {
            line.accesses = busiest(&line.accesses, limit.accesses);
        }
        true
    });
    report.other_lines = Vec::new();
    let accesses = report.lines.iter().flat_map(|line| &line.accesses);
    let tids: FxHashSet<_> = accesses.filter_map(|access| access.tid).collect();
    report.threads.retain(|thread| tids.contains(&thread.tid));
}

/// Returns the `count` busiest accesses. Each use of the line gets a row before any gets another,
/// and writes go first. Otherwise the many readers of a large machine would crowd out the one
/// writer.
fn busiest(accesses: &[Access], count: usize) -> Vec<Access> {
    let uses = Access::ranked_by(accesses, |it| Some((it.offset, it.writes(), &it.symbol)));
    let mut turns = Vec::new();
    for (_, mut rows) in uses {
        rows.sort_by_key(|row| std::cmp::Reverse(Access::weight([*row])));
        turns.extend(rows.into_iter().enumerate());
    }
    turns.sort_by_key(|(turn, row)| (*turn, !row.writes()));
    turns.truncate(count);
    turns.sort_by_key(|(_, row)| row.offset);
    turns.into_iter().map(|(_, row)| row.clone()).collect()
}

#[cfg(test)]
mod tests {
    use c2c_model::{Tid, Verdict};
    use c2c_report::identity::Identity;
    use c2c_report::sample;

    use super::*;

    #[test]
    fn a_line_with_512_readers_keeps_its_quiet_writer_and_every_finding_its_cost() {
        let mut whole = sample::healthy();
        for number in 0..30 {
            let (name, uses) = (format!("table{number}"), ["Table.mask@find", "Table.used@touch"]);
            whole = whole.with(Verdict::FalseSharing, 2.0, &name, &uses);
            let rows = &mut whole.lines[number].accesses;
            let reader = rows[0].clone();
            rows[1].samples = 0;
            rows.extend((100..612).map(|tid| Access { tid: Some(Tid(tid)), ..reader.clone() }));
        }
        let mut short = whole.clone();
        abridge(&mut short);
        assert_eq!([0, 29].map(|index| short.lines[index].accesses.len()), [128, 8]);
        assert!(short.lines.iter().all(|line| line.accesses.iter().any(Access::writes)));
        assert_eq!(short.findings, whole.findings);
        assert!(Identity::all(&short).iter().zip(Identity::all(&whole)).all(|(a, b)| a.covers(&b)));
        c2c_snapshot::parse(c2c_snapshot::to_string(&short).unwrap().as_bytes()).unwrap();
    }
}
