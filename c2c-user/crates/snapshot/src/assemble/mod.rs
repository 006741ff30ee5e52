//! Joins a profile's verdicts with names, into a snapshot.

mod binaries;
mod blind_hardware;
pub(crate) mod caveats;
pub(crate) mod executables;
pub(crate) mod layout;
mod lines;
mod listings;
pub(crate) mod merge;
pub(crate) mod passages;
mod paths;
mod split_locks;
mod timeline;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::time::SystemTime;

use c2c_analysis::{Group, JudgedLine, LineTally, Profile, SampleTally, Site};
use c2c_model::{Code, LineSize, Naming, Run, Text, Verdict, ViewPeriod};
use lines::{Built, Round, Wanted};
use merge::{merge, objects};
use rustc_hash::{FxHashMap, FxHashSet};

use super::advice::advise;
use crate::spelling::spell_objects;
use crate::{Finding, Line, Snapshot, Thread, VERSION, identity};

/// Of a finding's lines without a HITM, the hottest so many get a row.
const LINES_PER_FINDING: usize = 16;
/// The same in the live view, where an array's hottest lines, each to be named, keep changing.
const LIVE_LINES_PER_FINDING: usize = 4;
/// The live view shows no more, and data is named for no more.
const WORST_GROUPS: usize = 500;
/// So many findings get a timeline and their instructions.
pub const DETAILED_FINDINGS: usize = 20;

/// The totals, once every name is in.
pub fn assemble(profile: &Profile, run: &Run, names: &dyn Naming) -> Snapshot {
    assemble_with_groups(profile, run, names).0
}

/// With the group behind each finding.
pub fn assemble_with_groups<'a>(
    profile: &'a Profile,
    run: &Run,
    names: &dyn Naming,
) -> (Snapshot, Vec<Group<'a>>) {
    // A verdict from hardware samples can turn on what their instructions do.
    let shared = profile.totals().lines.values().filter(|line| line.transfers > 0);
    let mut seen = FxHashSet::default();
    let sites = shared.flat_map(|line| line.rows.keys()).map(|key| &key.site);
    ask_for_code(sites.filter(|site| seen.insert(site.serial())), names);
    names.settle();
    let totals = profile.totals();
    let mut groups = ask_for_names(profile, run, names, Round::Code);
    names.settle();
    let has_calls = |line: &LineTally| line.rows.keys().any(|key| key.calls().next().is_some());
    if totals.lines.values().any(has_calls) {
        // Only now is it known which functions are locks', whose lines go by their callers.
        groups = ask_for_names(profile, run, names, Round::Code);
        names.settle();
        lines::ask(&wanted(totals, &groups, profile.line_size()).0, Round::Leads, names);
        names.settle();
    }
    lines::ask(&wanted(totals, &groups, profile.line_size()).0, Round::Data, names);
    names.settle();
    let (mut snapshot, code) = snapshot(profile, totals, groups, usize::MAX, run, names);
    // The first time only asks.
    code.add_to(&mut snapshot, names);
    names.settle();
    code.add_to(&mut snapshot, names);
    identity::add_ids(&mut snapshot);
    (snapshot, code.groups)
}

/// Sets the naming of the totals going, so that [`assemble`] need not wait long for it later.
pub fn prepare(profile: &Profile, run: &Run, names: &dyn Naming) {
    ask_for_names(profile, run, names, Round::Data);
}

/// Asks for what only a running JVM can tell: the methods on the lines that may be listed.
pub fn ask_jvms(profile: &Profile, names: &dyn Naming) {
    let is_shared = |line: &&LineTally| line.confirmed_windows > 0 || line.is_suspected();
    let rows = profile.totals().lines.values().filter(is_shared).flat_map(|line| line.rows.keys());
    let sites = rows.flat_map(|key| key.calls().map(|(_, call)| call).chain([&key.site]));
    let mut seen = FxHashSet::default();
    let is_new =
        |site: &&Site| matches!(site.code, Some(Code::Jit { .. })) && seen.insert(site.serial());
    ask_for_code(sites.filter(is_new), names);
}

fn ask_for_names<'a>(
    profile: &'a Profile,
    run: &Run,
    names: &dyn Naming,
    round: Round,
) -> Vec<Group<'a>> {
    let groups = listed(profile.judge(profile.totals(), run, names), usize::MAX, LINES_PER_FINDING);
    lines::ask(&wanted(profile.totals(), &groups, profile.line_size()).0, round, names);
    ask_for_code(split_locks::sites(profile.totals()).into_iter().map(|(site, _)| site), names);
    groups
}

fn ask_for_code<'a>(sites: impl IntoIterator<Item = &'a Site>, names: &dyn Naming) {
    sites.into_iter().filter_map(|site| site.code.as_ref()).for_each(|code| drop(names.code(code)));
}

/// For the live view: it waits for nothing, and leaves out the names that are not ready.
pub fn assemble_now(
    profile: &Profile,
    span: ViewPeriod,
    run: &Run,
    names: &dyn Naming,
) -> Snapshot {
    let recent = (span == ViewPeriod::Recent).then(|| profile.recent());
    let tally = recent.as_ref().unwrap_or(profile.totals());
    let groups = listed(profile.judge(tally, run, names), WORST_GROUPS, LIVE_LINES_PER_FINDING);
    let (mut snapshot, code) = snapshot(profile, tally, groups, WORST_GROUPS, run, names);
    code.add_to(&mut snapshot, names);
    snapshot
}

/// What a snapshot's source and instructions are looked up by.
struct CodeClues<'a> {
    /// One for each finding.
    groups: Vec<Group<'a>>,
    programs: passages::Programs,
}

impl CodeClues<'_> {
    fn add_to(&self, snapshot: &mut Snapshot, names: &dyn Naming) {
        let worst = snapshot.findings.iter_mut().zip(&self.groups).take(DETAILED_FINDINGS);
        worst.for_each(|(finding, group)| finding.listings = listings::of(group, names));
        snapshot.passages = passages::read(&snapshot.lines, names, &self.programs);
    }
}

fn listed(mut groups: Vec<Group<'_>>, limit: usize, lines_each: usize) -> Vec<Group<'_>> {
    groups.truncate(limit);
    groups.iter_mut().for_each(|group| group.lines.truncate(lines_each));
    groups
}

fn snapshot<'a>(
    profile: &Profile,
    tally: &'a SampleTally,
    mut groups: Vec<Group<'a>>,
    most_groups: usize,
    run: &Run,
    names: &dyn Naming,
) -> (Snapshot, CodeClues<'a>) {
    let line_size = profile.line_size();
    // Past the limit, what is not judged is not wanted either.
    let (wanted, others) = match groups.len() < most_groups {
        true => wanted(tally, &groups, line_size),
        false => (grouped(&groups).collect(), 0),
    };
    let Built { lines: mut other_lines, binaries, notes: notes_on_names, programs } =
        lines::build(&wanted, names, tally, line_size);
    let mut of_groups = other_lines.split_off(others).into_iter();
    other_lines.iter_mut().for_each(|line| line.nesting = None);
    let percent = |time: f64| run.timer_period.map(|_| percent(time, tally.periods));
    let mut built = FxHashMap::default();
    for group in &mut groups {
        let mut lines = Vec::from_iter(of_groups.by_ref().take(group.lines.len()));
        for (source, line) in group.lines.iter().zip(&mut lines) {
            layout::apply(line, &source.layout);
            (line.time_percent, line.evidence) = (percent(source.time), source.evidence);
        }
        group.cost.scale_removable(layout::keep_fields_whole(&mut lines));
        built.extend(group.lines.iter().map(|source| source.id).zip(lines));
    }

    let groups = merge(groups, &built, names);
    let mut judged: Vec<(&JudgedLine, Line)> = Vec::new();
    let mut findings = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        let verdict = group.cost.verdict();
        let parts_help = matches!(verdict, Verdict::FalseSharing | Verdict::Mixed);
        let first = judged.len();
        for (source, mut line) in
            group.lines.iter().filter_map(|line| Some((line, built.remove(&line.id)?)))
        {
            if !parts_help {
                layout::apply(&mut line, &[]);
            }
            (line.verdict, line.finding) = (Some(verdict), Some(index));
            judged.push((source, line));
        }
        let mut lines: Vec<_> = judged.iter_mut().skip(first).map(|(_, line)| line).collect();
        let objects = objects(lines.iter().map(|line| &**line));
        let is_priced = run.timer_period.is_some() && verdict != Verdict::Unconfirmed;
        let waste = group.cost.waste(tally).map(|waste| percent(waste).unwrap_or_default());
        let transfers = group.cost.transfers() / tally.duration().as_secs_f64().max(1e-3);
        let worst_thread = group.cost.worst_thread_share(tally);
        let mut finding = Finding {
            id: None,
            verdict,
            waste_percent: is_priced.then_some(waste),
            time_percent: percent(group.cost.time()),
            worst_thread_percent: worst_thread.map(|share| rounded(100.0 * share.min(1.0))),
            false_percent: percent(group.cost.removable()),
            transfers_per_second: (is_priced && transfers >= 1.0).then(|| transfers.round()),
            distance: group.cost.distance(),
            layout: lines.iter().find_map(|line| layout::names(line)),
            object: spell_objects(&objects),
            objects,
            lines: lines.iter().map(|line| line.address).collect(),
            line_count: group.line_count,
            declared: None,
            advice: None,
            cures: Vec::new(),
            evidence: group.evidence,
            executables: executables::blame(group, tally),
            timeline: None,
            listings: Vec::new(),
            seen: None,
        };
        advise(&mut finding, &mut lines, line_size);
        findings.push(finding);
    }
    judged.sort_by(|a, b| a.0.worst_first(b.0));
    let lines: Vec<_> = judged.into_iter().map(|(_, line)| line).collect();

    let timeline = timeline::add(&mut findings, &groups, DETAILED_FINDINGS, profile, run);
    let has_hardware = run.sources.iter().any(|source| source.is_hardware());
    let duration_s = tally.duration().as_secs_f64();
    let busy_periods = tally.timer_samples.total as f64 * tally.mean_pace();
    let mut snapshot = Snapshot {
        version: VERSION,
        target: run.target.clone(),
        host: run.host.name.clone(),
        machine: run.host.machine.clone(),
        started_at: run.date.and_then(calendar),
        tool_version: Some(env!("CARGO_PKG_VERSION").into()),
        from_recording: run.from_recording,
        sources: run.sources.clone(),
        duration_s: rounded(duration_s),
        samples: if run.timer_period.is_some() {
            tally.timer_samples
        } else {
            tally.hardware_samples
        },
        hardware_samples: has_hardware.then_some(tally.hardware_samples),
        hardware: has_hardware.then(|| tally.hardware.clone()),
        events: run.events.clone(),
        busy_cpus: run
            .timer_period
            .map(|period| rounded(busy_periods * period.as_secs_f64() / duration_s.max(1e-3))),
        blind: None,
        cut_short: run.is_cut_short(),
        notes: [
            split_locks::notes(tally, names),
            run.notes.clone(),
            notes_on_names,
            profile.notes().map(Text::from).collect(),
        ]
        .concat(),
        findings,
        threads: threads(lines.iter().chain(&other_lines), tally),
        lines,
        other_lines,
        executables: executables::all(tally, run),
        topology: run.topology.clone(),
        line_bytes: line_size,
        binaries,
        timeline,
        passages: Vec::new(),
        merged: None,
    };
    blind_hardware::check(&mut snapshot, run);
    // HITMs show a writer that never stalls, with no need of a window.
    if snapshot.hardware.is_none() {
        executables::add_unwatched(&mut snapshot.executables, &profile.unwatched(tally), tally);
    }
    caveats::add(&mut snapshot, run, tally.unresolved);
    (snapshot, CodeClues { groups, programs })
}

/// `None` for a date that only a damaged file can have.
fn calendar(date: SystemTime) -> Option<Text> {
    let mut text = String::new();
    date.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    write!(text, "{}", humantime::format_rfc3339_seconds(date)).ok()?;
    Some(text.into())
}

/// The lines to list, and how many of them, at the start, are in no group.
fn wanted<'a>(
    tally: &'a SampleTally,
    groups: &[Group<'a>],
    size: LineSize,
) -> (Vec<Wanted<'a>>, usize) {
    let mut wanted: Vec<_> = unjudged(tally, groups, size).collect();
    let others = wanted.len();
    wanted.extend(grouped(groups));
    (wanted, others)
}

fn grouped<'a>(groups: &[Group<'a>]) -> impl Iterator<Item = Wanted<'a>> {
    groups.iter().enumerate().flat_map(|(rank, group)| {
        let with_data = rank < WORST_GROUPS;
        group.lines.iter().map(move |it| Wanted { id: it.id, tally: it.tally, with_data })
    })
}

/// Lines with no verdict that perf's tables still need.
fn unjudged<'a>(
    tally: &'a SampleTally,
    groups: &[Group],
    line_size: LineSize,
) -> impl Iterator<Item = Wanted<'a>> + use<'a> {
    let judged: FxHashSet<_> =
        groups.iter().flat_map(|group| &group.lines).map(|line| line.id).collect();
    let shared = tally.lines.iter().filter(|(_, line)| line.transfers > 0);
    let halves = shared.flat_map(|(id, _)| [*id, id.partner(line_size)]);
    let ids: BTreeSet<_> = halves.filter(|id| !judged.contains(id)).collect();
    let mut lines: Vec<_> =
        ids.into_iter().filter_map(|id| Some((id, tally.lines.get(&id)?))).collect();
    lines.sort_by_key(|(_, line)| Reverse(line.transfers));
    let named = WORST_GROUPS.saturating_sub(groups.len());
    let ranked = lines.into_iter().enumerate();
    ranked.map(move |(rank, (id, tally))| Wanted {
        id,
        tally,
        with_data: rank < named && tally.transfers > 0,
    })
}

fn threads<'a>(lines: impl Iterator<Item = &'a Line>, tally: &SampleTally) -> Vec<Thread> {
    let accesses = lines.flat_map(|line| &line.accesses);
    let ids: FxHashSet<_> = accesses.filter_map(|access| access.pid.zip(access.tid)).collect();
    let ids = BTreeSet::from_iter(ids);
    let name = |tid| tally.threads.get(&tid)?.name.clone();
    ids.into_iter().map(|(pid, tid)| Thread { pid, tid, name: name(tid) }).collect()
}

fn percent(time: f64, periods: u64) -> f64 {
    rounded((100.0 * time / periods.max(1) as f64).min(100.0))
}

pub(crate) fn rounded(number: f64) -> f64 {
    (number * 1000.0).round() / 1000.0
}
