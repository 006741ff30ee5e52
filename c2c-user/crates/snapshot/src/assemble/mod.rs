//! Joins a profile's verdicts with names, into a snapshot.

mod blind_hardware;
mod caveats;
mod lines;
mod merge;

use std::collections::BTreeSet;
use std::time::Duration;

use c2c_analysis::{Group, JudgedLine, LineTally, Profile, SampleTally};
use c2c_model::{LineSize, MemoryLine, Naming, Run, Span, Text};
pub use caveats::MOST_UNRESOLVED;
use lines::Lines;
use merge::{merge, objects};
use rustc_hash::{FxHashMap, FxHashSet};

use super::advice::advise;
use crate::spelling::spell_objects;
use crate::{Blame, Executable, Finding, Line, Snapshot, Thread, VERSION};

/// Of a finding's lines without a HITM, the hottest so many get a row.
const LINES_PER_FINDING: usize = 16;
/// The same in the live view, where an array's hottest lines, each to be named, keep changing.
const LIVE_LINES_PER_FINDING: usize = 4;
/// The live view shows no more, and data is named for no more.
const WORST_GROUPS: usize = 500;
/// A thread with fewer samples has no meaningful share.
const LEAST_THREAD_SAMPLES: u64 = 20;

/// The totals, once every name is in.
pub fn assemble(profile: &Profile, run: &Run, names: &dyn Naming) -> Snapshot {
    let groups = ask_for_names(profile, names);
    names.settle();
    snapshot(profile, profile.totals(), groups, run, names)
}

/// Sets the naming of the totals going, so that [`assemble`] need not wait for it later.
pub fn ask_for_names<'a>(profile: &'a Profile, names: &dyn Naming) -> Vec<Group<'a>> {
    let groups =
        listed(profile.judge(profile.totals(), Span::Totals), usize::MAX, LINES_PER_FINDING);
    let mut lines = Lines::new(names, profile.totals(), profile.line_size());
    for (rank, group) in groups.iter().enumerate() {
        group.lines.iter().for_each(|line| lines.ask(line.id, line.tally, rank < WORST_GROUPS));
    }
    unjudged(profile.totals(), &groups, profile.line_size())
        .for_each(|(id, line)| lines.ask(id, line, false));
    groups
}

/// For the live view: it waits for nothing, and leaves out the names that are not ready.
pub fn assemble_now(profile: &Profile, span: Span, run: &Run, names: &dyn Naming) -> Snapshot {
    let recent = (span == Span::Recent).then(|| profile.recent());
    let tally = recent.as_ref().unwrap_or(profile.totals());
    let groups = listed(profile.judge(tally, span), WORST_GROUPS, LIVE_LINES_PER_FINDING);
    snapshot(profile, tally, groups, run, names)
}

fn listed(mut groups: Vec<Group<'_>>, limit: usize, lines_each: usize) -> Vec<Group<'_>> {
    groups.truncate(limit);
    groups.iter_mut().for_each(|group| group.lines.truncate(lines_each));
    groups
}

fn snapshot(
    profile: &Profile,
    tally: &SampleTally,
    groups: Vec<Group>,
    run: &Run,
    names: &dyn Naming,
) -> Snapshot {
    let line_size = profile.line_size();
    let mut builder = Lines::new(names, tally, line_size);
    let other_lines: Vec<_> = unjudged(tally, &groups, line_size)
        .map(|(id, line)| builder.line(id, line, false))
        .collect();
    let mut built = FxHashMap::default();
    for (rank, group) in groups.iter().enumerate() {
        for line in &group.lines {
            built.insert(line.id, builder.line(line.id, line.tally, rank < WORST_GROUPS));
        }
    }

    let groups = merge(groups, &built);
    let percent = |time: f64| run.timer_period.map(|_| percent(time, tally.cpu_samples()));
    let mut judged: Vec<(&JudgedLine, Line)> = Vec::new();
    let mut findings = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        let verdict = group.cost.verdict();
        let first = judged.len();
        for (source, mut line) in
            group.lines.iter().filter_map(|line| Some((line, built.remove(&line.id)?)))
        {
            (line.verdict, line.finding) = (Some(verdict), Some(index));
            (line.time_percent, line.evidence) = (percent(source.time), source.evidence);
            judged.push((source, line));
        }
        let lines: Vec<_> = judged.iter().skip(first).map(|(_, line)| line).collect();
        let objects = objects(lines.iter().copied());
        findings.push(Finding {
            verdict,
            time_percent: percent(group.cost.time),
            worst_thread_percent: worst_thread(group, tally),
            false_percent: percent(group.cost.false_time()),
            object: spell_objects(&objects),
            objects,
            lines: lines.iter().map(|line| line.address).collect(),
            line_count: group.line_count,
            advice: advise(verdict, &lines, line_size),
            evidence: group.evidence,
            executables: blame(group),
        });
    }
    judged.sort_by(|a, b| a.0.worst_first(b.0));
    let lines: Vec<_> = judged.into_iter().map(|(_, line)| line).collect();

    let has_hardware = run.sources.iter().any(|source| source.is_hardware());
    let duration_s = tally.duration().as_secs_f64();
    let busy_seconds = |period: Duration| tally.timer_samples.total as f64 * period.as_secs_f64();
    let mut snapshot = Snapshot {
        version: VERSION,
        target: run.target.clone(),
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
            .map(|period| rounded(busy_seconds(period) / duration_s.max(1e-3))),
        blind: None,
        notes: [run.notes.clone(), builder.notes(), profile.notes().map(Text::from).collect()]
            .concat(),
        findings,
        threads: threads(lines.iter().chain(&other_lines), tally),
        lines,
        other_lines,
        executables: executables(tally),
        topology: run.topology.clone(),
        line_bytes: line_size,
    };
    blind_hardware::check(&mut snapshot, run);
    caveats::add(&mut snapshot);
    snapshot
}

/// Lines with no verdict that perf's tables still need.
fn unjudged<'a>(
    tally: &'a SampleTally,
    groups: &[Group],
    line_size: LineSize,
) -> impl Iterator<Item = (MemoryLine, &'a LineTally)> + use<'a> {
    let judged: FxHashSet<_> =
        groups.iter().flat_map(|group| &group.lines).map(|line| line.id).collect();
    let shared = tally.lines.iter().filter(|(_, line)| line.transfers > 0);
    let halves = shared.flat_map(|(id, _)| [*id, id.partner(line_size)]);
    // Past the live view's limit, what is not judged is not wanted either.
    let limit = if groups.len() == WORST_GROUPS { 0 } else { usize::MAX };
    let ids: BTreeSet<_> = halves.filter(|id| !judged.contains(id)).take(limit).collect();
    ids.into_iter().filter_map(|id| Some((id, tally.lines.get(&id)?)))
}

fn worst_thread(group: &Group, tally: &SampleTally) -> Option<f64> {
    let shares = group.cost.by_thread.iter().filter_map(|(tid, time)| {
        let samples = tally.threads.get(tid)?.samples;
        (samples >= LEAST_THREAD_SAMPLES).then(|| percent(*time, samples))
    });
    shares.max_by(f64::total_cmp)
}

fn blame(group: &Group) -> Vec<Blame> {
    let shares = group.cost.by_executable.iter();
    let mut blame: Vec<_> =
        shares.map(|(path, time)| Blame { path: path.clone(), samples: rounded(*time) }).collect();
    blame.sort_by(|a, b| b.samples.total_cmp(&a.samples).then(a.path.cmp(&b.path)));
    blame
}

fn executables(tally: &SampleTally) -> Vec<Executable> {
    let all = tally.executables.iter().map(|(path, counts)| Executable {
        path: path.clone(),
        samples: counts.samples,
        parallel_samples: counts.in_parallel,
        unresolved_samples: counts.unresolved,
    });
    let mut executables: Vec<_> = all.collect();
    executables.sort_by(|a, b| b.samples.cmp(&a.samples).then(a.path.cmp(&b.path)));
    executables
}

fn threads<'a>(lines: impl Iterator<Item = &'a Line>, tally: &SampleTally) -> Vec<Thread> {
    let accesses = lines.flat_map(|line| &line.accesses);
    let ids: BTreeSet<_> = accesses.filter_map(|access| access.pid.zip(access.tid)).collect();
    let name = |tid| tally.threads.get(&tid)?.name.clone();
    ids.into_iter().map(|(pid, tid)| Thread { pid, tid, name: name(tid) }).collect()
}

fn percent(time: f64, samples: u64) -> f64 {
    rounded((100.0 * time / samples.max(1) as f64).min(100.0))
}

fn rounded(number: f64) -> f64 {
    (number * 1000.0).round() / 1000.0
}
