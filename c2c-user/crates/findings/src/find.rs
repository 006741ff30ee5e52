//! The one stage that makes findings from evidence and names.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use c2c_advice::advise;
use c2c_analysis::{Evidence, LineEvidence};
use c2c_model::{Address, Author, EvidenceCounts, NameTable, Site, Text, map_in_parallel_with};
use c2c_report::{
    DETAILED_FINDINGS, Finding, Line, Listing, Part, Pool, Report, caveats, identity,
};
use rustc_hash::FxHashSet;

use crate::binaries::{Binaries, BuildIds};
use crate::group::Group;
use crate::lines::{Namer, frame};
use crate::{causes, figures, layout, listings, passages, pools};

/// A report gives no more reasons than this for which code has no name.
const MAX_REASONS: usize = 5;

/// What naming the listed lines has shown.
struct Named {
    /// The indexes of the lines that gained a name.
    renamed: FxHashSet<usize>,
    binaries: Binaries,
    reasons: BTreeSet<Text>,
}

pub fn find(mut evidence: Evidence, names: &NameTable) -> Report {
    let build_ids = BuildIds::of(names);
    let mut groups = pools::pool(&mut evidence, names);
    let grouped = Vec::from_iter(groups.iter().flat_map(|group| group.lines.iter().copied()));
    let is_grouped = FxHashSet::from_iter(&grouped);
    let tabled = evidence
        .lines
        .iter()
        .enumerate()
        .filter(|(at, it)| it.is_tabled && !is_grouped.contains(at));
    let others = Vec::from_iter(tabled.map(|(index, _)| index));
    let named =
        name_lines(&mut evidence.lines, &[&others[..], &grouped].concat(), names, &build_ids);
    groups.iter_mut().for_each(|group| keep_fields_whole(group, &mut evidence.lines));
    let groups = causes::join(groups, &evidence, names);

    let Evidence { summary: mut report, mut lines, split_locks, limits, .. } = evidence;
    if report.binaries.is_empty() {
        report.binaries = named.binaries.list();
    }
    let keeps_parts = lacks_names(&report, &lines);
    let saved = std::mem::take(&mut report.findings);
    for (index, group) in groups.into_iter().enumerate() {
        let is_renamed = group.lines.iter().any(|line| named.renamed.contains(line));
        let mut finding = finding(&group, &mut lines, is_renamed, &saved, &report);
        if index < DETAILED_FINDINGS {
            finding.listings = best_listings(&group, &lines, &saved, names);
        } else {
            (finding.listings, finding.timeline) = (Vec::new(), None);
        }
        group.lines.iter().for_each(|line| lines[*line].line.finding = Some(index));
        let is_divided = keeps_parts && group.undivided(&saved).is_none();
        finding.parts =
            if is_divided { parts(group, &mut lines, names, &build_ids) } else { Vec::new() };
        report.findings.push(finding);
    }
    list_lines(&mut report, lines, grouped, &others);

    let is_new = |path: &Text| report.passages.iter().all(|old| old.path != *path);
    let passages = passages::of(&report.lines, names).into_iter().filter(|new| is_new(&new.path));
    report.passages.extend(Vec::from_iter(passages));
    report.notes.splice(..0, split_locks.iter().map(|it| split_lock_note(it, names)));
    add_notes_on_names(&mut report.notes, names, named.reasons);
    limits.into_iter().for_each(|limits| caveats::add(&mut report, limits));
    identity::add_ids(&mut report);
    report
}

/// Names the lines with these indexes.
fn name_lines(
    lines: &mut [LineEvidence],
    listed: &[usize],
    names: &NameTable,
    ids: &BuildIds,
) -> Named {
    let rows = listed.iter().map(|index| lines[*index].line.accesses.len()).sum();
    let lines = Vec::from_iter(lines.iter_mut().map(Mutex::new));
    let name = |namer: &mut Namer, index: &usize| {
        namer
            .name(&mut lines[*index].lock().unwrap_or_else(PoisonError::into_inner))
            .then_some(*index)
    };
    let (renamed, namers) = map_in_parallel_with(listed, rows, || Namer::new(names, ids), name);
    let (mut binaries, mut reasons) = (Binaries::default(), BTreeSet::new());
    for namer in namers {
        binaries.absorb(namer.binaries);
        reasons.extend(namer.reasons);
    }
    Named { renamed: renamed.into_iter().flatten().collect(), binaries, reasons }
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

/// A debug file has no machine code, so a snapshot's own listings stay unless new ones show as much.
fn best_listings(
    group: &Group,
    lines: &[LineEvidence],
    saved: &[Finding],
    names: &NameTable,
) -> Vec<Listing> {
    let new = listings::of(group.lines.iter().map(|index| &lines[*index]), names);
    let old = group.whole_findings(saved).into_iter().flat_map(|it| it.listings.clone());
    let old = Vec::from_iter(old.take(listings::MAX_FUNCTIONS));
    let shown = |all: &[Listing]| {
        all.iter().flat_map(|it| &it.instructions).flat_map(|it| it.counts()).sum::<u64>()
    };
    if shown(&new) >= shown(&old) { new } else { old }
}

/// Returns whether a debug file could add a name to the user's own code or data.
fn lacks_names(report: &Report, lines: &[LineEvidence]) -> bool {
    let unnamed = report.binaries.iter().filter(|it| it.unnamed.is_some() && it.build_id.is_some());
    unnamed.map(|it| Author::of(None, Some(it.path.file_name()))).any(|it| it == Author::User)
        || lines.iter().any(|it| it.line.deferred.is_some())
}

/// Returns a group's parts as a snapshot keeps them, and marks each line with its part.
fn parts(group: Group, lines: &mut [LineEvidence], names: &NameTable, ids: &BuildIds) -> Vec<Part> {
    let frame = |site: &Site| {
        let code = site.code.as_ref();
        frame(Address::default(), code, names.name(code), ids)
    };
    let parts = group.parts.into_iter().enumerate().map(|(index, part)| {
        let own = part.lines.iter().chain(part.stand_in.iter().map(|(line, _)| line));
        own.for_each(|line| lines[*line].line.part = Some(index));
        let pool =
            part.pool.map(|(class, path)| Pool { class, path: path.iter().map(frame).collect() });
        Part { pool, ..part.sum }
    });
    parts.collect()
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
    let accesses = report.lines.iter().chain(&report.other_lines).flat_map(|line| &line.accesses);
    let ids: FxHashSet<_> = accesses.filter_map(|access| access.pid.zip(access.tid)).collect();
    report.threads.retain(|thread| ids.contains(&(thread.pid, thread.tid)));
}

fn split_lock_note((site, percent): &(Site, f64), names: &NameTable) -> Text {
    let name = names.name(site.code.as_ref());
    let function = name.symbol.as_ref().unwrap_or(&site.executable);
    let source = name.source.as_ref().map(|source| format!(" ({source})")).unwrap_or_default();
    Text::from(format!(
        "A split lock takes {percent:.1}% of CPU time: an atomic operation in {function}{source} \
         straddles two cache lines. That can hold up every CPU of the machine, even if no other \
         thread uses the data. Align the field to its size."
    ))
}

fn add_notes_on_names(notes: &mut Vec<Text>, names: &NameTable, reasons: BTreeSet<Text>) {
    let new = names.notes.iter().filter(|note| !notes.contains(note));
    notes.extend(BTreeSet::from_iter(new.cloned()));
    let is_new = |reason: &Text| !notes.iter().any(|note| note.contains(&**reason));
    notes.extend(Vec::from_iter(reasons.into_iter().filter(is_new).take(MAX_REASONS)));
}
