//! Sums the reports of many runs or hosts into one. Each counts by its CPU time, so a sum of sums
//! is the sum of all.

mod caveats;
mod executables;
mod findings;
mod representative;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use c2c_model::{BuildId, MAX_TOTAL, Machine, Text, Topology};
use c2c_report::{Binary, Merged, Report, Runs, rounded, sum_of_counts};
use executables::ExecutableSums;
use findings::FindingSums;

/// A sum of different targets is named after so many of its executables.
const MAX_NAMED: usize = 3;

/// Takes reports one at a time, and gives their sum as one report.
#[derive(Default)]
pub struct Merger {
    /// This holds what the runs add up to or agree on, except for the fields below. It is unset
    /// until the first run is added.
    sum: Option<Report>,
    merged: Merged,
    executables: ExecutableSums,
    findings: FindingSums,
    binaries: BTreeMap<(Text, Option<Arc<BuildId>>), Binary>,
    /// The CPU time of the target, including that of the samples that were lost.
    busy_seconds: f64,
    counts: u64,
}

impl Merger {
    /// Adds a run. If that fails, the sum stays as it was.
    pub fn add(&mut self, run: &Report) -> Result<()> {
        let counts = self.counts.saturating_add(sum_of_counts(run)?);
        ensure!(counts < MAX_TOTAL, "the counts add up to more than a snapshot can hold");
        match &mut self.sum {
            Some(sum) => add_totals(sum, run)?,
            None => self.sum = Some(totals(run)),
        }
        self.counts = counts;
        self.busy_seconds += run.busy_cpus.unwrap_or(0.0) * run.duration_s;
        let runs = match &run.merged {
            Some(merged) => merged.all.clone(),
            None => Runs { runs: 1, hosts: run.host.iter().cloned().collect() },
        };
        self.merged.all.add(&runs);
        let is_blind = caveats::add(&mut self.merged, run);
        self.executables.add(run, is_blind);
        self.findings.add(run, &runs);
        for binary in &run.binaries {
            let key = (binary.path.clone(), binary.build_id.clone());
            self.binaries.entry(key).or_insert_with(|| binary.clone());
        }
        Ok(())
    }

    /// Returns the sum, or `None` if nothing was added.
    pub fn finish(self) -> Option<Report> {
        let Self { sum, merged, executables, findings, binaries, busy_seconds, .. } = self;
        let mut sum = sum?;
        sum.busy_cpus = sum.has_timer().then(|| rounded(busy_seconds / sum.duration_s.max(1e-3)));
        findings.finish(&mut sum, &executables);
        sum.executables = executables.list();
        sum.duration_s = rounded(sum.duration_s);
        sum.binaries = binaries.into_values().collect();
        if sum.target.is_empty() {
            sum.target = name_after_executables(&sum);
        }
        caveats::finish(&mut sum, merged);
        Some(sum)
    }
}

fn totals(run: &Report) -> Report {
    Report {
        target: run.target.clone(),
        host: run.host.clone(),
        machine: run.machine.clone(),
        started_at: run.started_at.clone(),
        tool_version: run.tool_version.clone(),
        from_recording: run.from_recording,
        cut_short: run.cut_short,
        sources: run.sources.clone(),
        duration_s: run.duration_s,
        samples: run.samples,
        hardware_samples: run.hardware_samples,
        hardware: run.hardware.clone(),
        events: run.events.clone(),
        topology: run.topology.clone(),
        line_bytes: run.line_bytes,
        ..Report::default()
    }
}

fn add_totals(sum: &mut Report, run: &Report) -> Result<()> {
    ensure!(
        sum.has_timer() == run.has_timer(),
        "only the timer measures CPU time, and some of these runs did not use it. Merge those of \
         perf.data files and of --source hardware by themselves"
    );
    ensure!(
        sum.line_bytes == run.line_bytes,
        "its cache lines have {} bytes, and the earlier ones have {}. Merge each kind of machine \
         by itself",
        run.line_bytes,
        sum.line_bytes
    );
    let Machine { processor, cpus, kernel } = &run.machine;
    keep_if_same(&mut sum.machine.processor, processor);
    keep_if_same(&mut sum.machine.cpus, cpus);
    keep_if_same(&mut sum.machine.kernel, kernel);
    keep_if_same(&mut sum.target, &run.target);
    keep_if_same(&mut sum.host, &run.host);
    keep_if_same(&mut sum.tool_version, &run.tool_version);
    keep_if_same::<Topology>(&mut sum.topology, &run.topology);
    sum.started_at = sum.started_at.take().into_iter().chain(run.started_at.clone()).min();
    sum.from_recording &= run.from_recording;
    sum.cut_short |= run.cut_short;
    add_new(&mut sum.sources, &run.sources);
    add_new(&mut sum.events, &run.events);
    sum.duration_s += run.duration_s;
    sum.samples += run.samples;
    if let Some(samples) = run.hardware_samples {
        *sum.hardware_samples.get_or_insert_default() += samples;
    }
    if let Some(counters) = &run.hardware {
        *sum.hardware.get_or_insert_default() += counters;
    }
    Ok(())
}

fn keep_if_same<T: Default + PartialEq>(known: &mut T, other: &T) {
    if known != other {
        *known = T::default();
    }
}

fn add_new<T: Clone + Ord>(known: &mut Vec<T>, others: &[T]) {
    known.extend_from_slice(others);
    known.sort();
    known.dedup();
}

fn name_after_executables(sum: &Report) -> Text {
    let mut names: Vec<_> = sum.executables.iter().map(|it| it.path.file_name()).collect();
    names.dedup();
    match names.split_at(names.len().min(MAX_NAMED)) {
        ([], _) => "several targets".into(),
        (all, []) => all.join(", ").into(),
        (busiest, _) => format!("{} and others", busiest.join(", ")).into(),
    }
}
