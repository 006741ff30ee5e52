//! Made-up observations, and the findings that must be made of them.

mod arm;
mod hardware;
mod limits;
#[path = "../../../analysis/src/tests/scripts.rs"]
mod scripts;
mod time;
mod verdicts;
mod waste;

use std::time::Duration;

use c2c_analysis::{Detail, Profile, SampleTally};
use c2c_model::*;
use c2c_report::sample::healthy;
use c2c_report::{Access, Binary, Finding, Line, Report};
use scripts::*;

fn profile(batch: &Batch) -> Profile {
    let mut profile = Profile::new(&run());
    profile.add(batch);
    profile.finish();
    profile
}

/// Each line holds an object of its own, so that only pooling makes one finding of several lines.
fn report(profile: &Profile, tally: &SampleTally) -> Report {
    let look_up = |batch: &NameBatch, table: &mut NameTable| {
        for line in &batch.lines {
            let (query, _) = line.data_query(&table.paths(line));
            let name =
                DataName { objects: vec![line.line.to_string().into()], ..DataName::default() };
            table.data.of_line(&query).push((query, name));
        }
    };
    crate::report(profile, tally, &run(), Detail::Full, &mut NameTable::default(), &look_up)
}

/// Returns each finding's verdict, timer samples and number of lines.
fn summary(profile: &Profile, tally: &SampleTally) -> Vec<(Verdict, u64, usize)> {
    let samples =
        |it: &Finding| it.executables.iter().map(|it| it.samples).sum::<f64>().round() as u64;
    report(profile, tally)
        .findings
        .iter()
        .map(|it| (it.verdict, samples(it), it.line_count))
        .collect()
}

fn findings(batch: &Batch) -> Vec<(Verdict, u64, usize)> {
    let profile = profile(batch);
    summary(&profile, profile.totals())
}

/// Returns the waste of all findings, as a percentage of the time.
fn waste(profile: &Profile) -> f64 {
    let findings = report(profile, profile.totals()).findings;
    findings.iter().flat_map(|finding| finding.threads.values()).map(|it| it.waste).sum()
}

/// Names later a saved finding of two lines, which waste so much each. The model would part the
/// first one's words, which turn out to be one mutex that both threads use.
fn with_a_mutex(mutex: f64, counters: f64) -> Finding {
    let uses = ["Shard.a@add", "Shard.b@add"];
    let mut run = healthy().with(Verdict::FalseSharing, mutex + counters, "Shard", &uses);
    let line = &mut run.lines[0];
    line.accesses.iter_mut().zip(0..).for_each(|(it, number)| it.advised_line = Some(number));
    let mut whole = Line { time_percent: Some(mutex), ..line.clone() };
    whole.fields = vec![PlacedField { size: 40, ..whole.fields[0].clone() }];
    whole
        .accesses
        .extend(line.accesses.iter().map(|it| Access { tid: Some(Tid(99)), ..it.clone() }));
    line.time_percent = Some(counters);
    run.lines.push(whole);
    run.binaries.push(Binary { build_id: Some(BuildId(vec![1]).into()), ..Binary::default() });
    crate::name_later(run, &|_, _| ()).findings.remove(0)
}

#[test]
fn one_inseparable_object_clears_only_its_own_part_of_a_finding() {
    let judged = |it: Finding| (it.verdict, it.false_percent);
    assert_eq!(judged(with_a_mutex(36.0, 24.0)), (Verdict::Mixed, Some(24.0)));
    assert_eq!(judged(with_a_mutex(59.0, 1.0)), (Verdict::TrueSharing, Some(0.0)));
}

#[test]
fn naming_later_loses_no_finding_whose_parts_or_lines_were_edited() {
    let rows = vec![row(LINE, "Aa0", 60), row(LINE, "Ba8", 40)];
    let profile = profile(&second(rows, visits("Aa0 Ba8")));
    let edits: [fn(&mut Report); 3] =
        [|it| it.lines[0].part = Some(0), |it| it.lines[0].part = Some(7), |it| it.lines.clear()];
    for edit in edits {
        let mut saved = report(&profile, profile.totals());
        saved
            .binaries
            .push(Binary { build_id: Some(BuildId(vec![1]).into()), ..Binary::default() });
        saved.findings[0].parts = vec![Default::default()];
        edit(&mut saved);
        let figures = |it: &Report| {
            Vec::from_iter(it.findings.iter().map(|it| (it.verdict, it.false_percent)))
        };
        assert_eq!(figures(&crate::name_later(saved.clone(), &|_, _| ())), figures(&saved));
    }
}
