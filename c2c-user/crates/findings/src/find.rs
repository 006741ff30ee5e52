//! The one stage that makes findings from evidence and names.

use c2c_advice::advise;
use c2c_analysis::{Evidence, LineEvidence};
use c2c_model::{EvidenceCounts, NameTable, Text};
use c2c_report::{DETAILED_FINDINGS, Finding, Line, Report, caveats, identity};
use rustc_hash::FxHashSet;

use crate::binaries::BuildIds;
use crate::group::Group;
use crate::lines::name_lines;
use crate::{causes, figures, layout, listings, notes, parts, passages, pools};

/// Pools the evidence's parts, names the lines that are then listed, joins the pools that have one
/// cause, and makes a finding of each group that is left.
pub fn find(mut evidence: Evidence, names: &NameTable) -> Report {
    let build_ids = BuildIds::of(names);
    let mut groups = pools::pool(&mut evidence, names);
    let grouped = Vec::from_iter(groups.iter().flat_map(|group| group.lines.iter().copied()));
    let is_grouped = FxHashSet::from_iter(&grouped);
    let is_other = |index: &usize| evidence.lines[*index].is_tabled && !is_grouped.contains(index);
    let others = Vec::from_iter((0..evidence.lines.len()).filter(is_other));
    let named =
        name_lines(&mut evidence.lines, &[&others[..], &grouped].concat(), names, &build_ids);
    groups.iter_mut().for_each(|group| keep_fields_whole(group, &mut evidence.lines));
    let groups = causes::join(groups, &evidence, names);

    let Evidence { summary: mut report, mut lines, split_locks, limits, .. } = evidence;
    if report.binaries.is_empty() {
        report.binaries = named.binaries.list();
    }
    let keeps_parts = parts::lacks_names(&report, &lines);
    let saved = std::mem::take(&mut report.findings);
    for (index, group) in groups.into_iter().enumerate() {
        let is_renamed = group.lines.iter().any(|line| named.renamed.contains(line));
        let mut finding = finding(&group, &mut lines, is_renamed, &saved, &report);
        let is_divided = group.undivided(&saved).is_none();
        if index < DETAILED_FINDINGS {
            finding.listings = listings::of(&group, &lines, &saved, names);
        } else if is_divided {
            (finding.listings, finding.timeline) = (Vec::new(), None);
        }
        group.lines.iter().for_each(|line| lines[*line].line.finding = Some(index));
        let keep = || parts::keep(group, &mut lines, names, &build_ids);
        finding.parts = (keeps_parts && is_divided).then(keep).unwrap_or_default();
        report.findings.push(finding);
    }
    list_lines(&mut report, lines, grouped, &others);

    let is_new = |path: &Text| report.passages.iter().all(|old| old.path != *path);
    let passages = passages::of(&report.lines, names).into_iter().filter(|new| is_new(&new.path));
    report.passages.extend(Vec::from_iter(passages));
    report.notes.splice(..0, split_locks.iter().map(|it| notes::on_split_lock(it, names)));
    notes::add_on_names(&mut report.notes, names, named.reasons);
    limits.into_iter().for_each(|limits| caveats::add(&mut report, limits));
    identity::add_ids(&mut report);
    report
}

/// Takes away the part of a layout's gain that would come from splitting a field, such as a mutex.
fn keep_fields_whole(group: &mut Group, lines: &mut [LineEvidence]) {
    let kept = with_lines(group, lines, layout::keep_fields_whole);
    group.lost_gain = 1.0 - kept;
    group.change_costs(|cost| {
        cost.waste.removable *= kept;
        cost.hitms.removable *= kept;
    });
}

/// Lends a group's lines to `work`, in the group's order.
fn with_lines<T>(
    group: &Group,
    all: &mut [LineEvidence],
    work: impl FnOnce(&mut [Line]) -> T,
) -> T {
    let mut lines = Vec::from_iter(group.lines.iter().map(|at| std::mem::take(&mut all[*at].line)));
    let result = work(&mut lines);
    group.lines.iter().zip(lines).for_each(|(at, line)| all[*at].line = line);
    result
}

/// Makes a group's finding. If the group is just what a snapshot had, that snapshot's advice holds
/// until a line gains a name.
fn finding(
    group: &Group,
    lines: &mut [LineEvidence],
    is_renamed: bool,
    saved: &[Finding],
    report: &Report,
) -> Finding {
    let same = match group.whole_findings(saved)[..] {
        [only] if only.parts.len().max(1) == group.parts.len() => Some(only),
        _ => None,
    };
    let mut finding = same.cloned().unwrap_or_default();
    match group.undivided(saved) {
        Some(_) => figures::scale_false_part(&mut finding, 1.0 - group.lost_gain),
        None => figures::set(&mut finding, &group.sum, report.has_timer()),
    }
    with_lines(group, lines, |lines| {
        for line in &mut *lines {
            (line.verdict, line.part) = (Some(finding.verdict), None);
            if !finding.verdict.padding_helps() {
                layout::clear(line);
            }
        }
        if same.is_some() && !is_renamed {
            return;
        }
        (finding.id, finding.objects) = (None, causes::objects(lines.iter()));
        finding.lines = lines.iter().map(|line| line.address).collect();
        finding.layout = lines.iter().find_map(layout::names);
        // A snapshot keeps no declarations, so its edits hold unless its data has new names.
        let has_edits = finding.cures.iter().any(|cure| !cure.edits.is_empty());
        if !has_edits || lines.iter().any(|line| line.nesting.is_some()) {
            advise(&mut finding, lines, report.line_bytes);
        }
    });
    finding
}

/// Moves the lines with these indexes into the report, and keeps only their threads.
fn list_lines(
    report: &mut Report,
    mut lines: Vec<LineEvidence>,
    mut grouped: Vec<usize>,
    others: &[usize],
) {
    grouped.sort_by(|a, b| lines[*a].worst_first(&lines[*b]));
    let mut take =
        |index: &usize| Line { nesting: None, ..std::mem::take(&mut lines[*index].line) };
    report.lines = grouped.iter().map(&mut take).collect();
    report.other_lines = others.iter().map(take).collect();
    for line in &mut report.other_lines {
        (line.verdict, line.finding, line.part) = (None, None, None);
        (line.time_percent, line.evidence) = (None, EvidenceCounts::default());
        layout::clear(line);
    }
    let listed = report.lines.iter().chain(&report.other_lines);
    let ids: FxHashSet<_> = listed.flat_map(Line::thread_ids).collect();
    report.threads.retain(|thread| ids.contains(&(thread.pid, thread.tid)));
}
