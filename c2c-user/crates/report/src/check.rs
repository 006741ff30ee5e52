//! Refuses a report with impossible numbers. Whatever passes is safe to index and to add up.

use anyhow::{Result, anyhow, bail, ensure};
use c2c_model::{Counters, EvidenceCounts, Latencies, LineSize, MAX_TOTAL, Samples};

use crate::{Cost, CostSeries, Instruction, Line, Report, Timeline};

const MAX_MEASURE: f64 = 1e15;

/// Adds up all of a report's counts, and fails if any of its numbers is impossible.
pub fn sum_of_counts(report: &Report) -> Result<u64> {
    let mut totals = Totals::default();
    measure("duration_s", [report.duration_s])?;
    measure("busy_cpus", [report.busy_cpus])?;
    for samples in [Some(report.samples), report.hardware_samples].into_iter().flatten() {
        let Samples { total, on_lines, not_admitted, unresolved, lost } = samples;
        totals.add([total, on_lines, not_admitted, unresolved, lost]);
    }
    if let Some(Timeline { ends_s, busy_cpus }) = &report.timeline {
        measure("the timeline", ends_s.iter().chain(busy_cpus.iter().flatten()).copied())?;
    }
    totals.add_hardware(report.hardware.as_ref());
    for it in &report.executables {
        totals.add([it.samples, it.parallel_samples, it.unresolved_samples]);
        totals.add([it.unstalled_samples, it.unwatched_samples]);
        measure("cpu_seconds", [it.cpu_seconds])?;
    }
    for finding in &report.findings {
        let shares = [finding.time_percent, finding.worst_thread_percent, finding.false_percent];
        measure("a finding's share of time", shares)?;
        let waste = finding.waste_percent.into_iter().flat_map(|it| [it.low, it.estimate, it.high]);
        measure("waste_percent", waste)?;
        measure("transfers_per_second", [finding.transfers_per_second])?;
        measure("samples", finding.executables.iter().map(|blame| blame.samples))?;
        measure("false_samples", finding.executables.iter().map(|blame| blame.false_samples))?;
        measure("saves_percent", finding.cures.iter().map(|cure| cure.saves_percent))?;
        let costs = finding.timeline.iter().flat_map(CostSeries::steps);
        measure("a finding's timeline", costs.copied())?;
        let instructions = finding.listings.iter().flat_map(|listing| &listing.instructions);
        totals.add(instructions.flat_map(Instruction::counts));
        totals.add([finding.line_count as u64]);
        totals.add_evidence(finding.evidence);
        for part in &finding.parts {
            let amounts = amounts(&part.cost).chain(part.timeline.iter().copied());
            measure("the cost of a part", amounts)?;
            totals.add([part.line_count as u64]);
            totals.add_evidence(part.evidence);
        }
    }
    for line in report.lines.iter().chain(&report.other_lines) {
        check_line(line, report.line_bytes, report.findings.len(), &mut totals)
            .map_err(|cause| anyhow!("cache line {}: {cause}", line.address))?;
    }
    let sum = totals.sum();
    ensure!(sum < MAX_TOTAL, "its counts are impossibly large");
    Ok(sum)
}

fn check_line(line: &Line, length: LineSize, findings: usize, totals: &mut Totals) -> Result<()> {
    let is_aligned = line.address == length.line_of(line.address);
    ensure!(is_aligned, "its address is not a multiple of {length}");
    ensure!(line.finding.is_none_or(|index| index < findings), "its finding does not exist");
    measure("time_percent", [line.time_percent])?;
    let fields = line.fields.iter().map(|field| (field.offset, field.size));
    let accesses = line.accesses.iter().map(|access| (access.offset, access.size.unwrap_or(0)));
    for (offset, size) in fields.chain(accesses) {
        let inside = u64::from(offset) < length.bytes() && offset.checked_add(size).is_some();
        ensure!(inside, "{size} bytes at offset {offset} are outside it");
    }
    totals.add_evidence(line.evidence);
    totals.add_hardware(line.hardware.as_ref());
    for access in &line.accesses {
        totals.add([access.samples, access.watch_hits]);
        if let Some(hardware) = &access.hardware {
            totals.add_hardware(Some(&hardware.counters));
            totals.cycles += &hardware.cycles;
        }
    }
    Ok(())
}

fn amounts(cost: &Cost) -> impl Iterator<Item = f64> {
    let wastes = [cost.waste, cost.hitms].into_iter().flat_map(|it| {
        let parts = [it.all.low, it.all.estimate, it.all.high, it.removable, it.undecided];
        parts.into_iter().chain(it.distances.0)
    });
    let threads = cost.threads.values().flat_map(|it| [it.time, it.waste, it.own_time]);
    let totals = [cost.time, cost.samples, cost.transfers_per_second];
    wastes.chain(threads).chain(totals).chain(cost.executables.values().copied())
}

/// Fails if any of the values is negative, huge or not a number.
fn measure(name: &str, values: impl IntoIterator<Item = impl Into<Option<f64>>>) -> Result<()> {
    match values.into_iter().filter_map(Into::into).find(|it| !(0.0..MAX_MEASURE).contains(it)) {
        Some(value) => bail!("{name} cannot be {value:e}"),
        None => Ok(()),
    }
}

/// The sum of every count in a report, which saturates instead of overflowing.
#[derive(Default)]
struct Totals {
    counts: u64,
    hardware: Counters,
    cycles: Latencies,
}

impl Totals {
    fn add(&mut self, counts: impl IntoIterator<Item = u64>) {
        self.counts = counts.into_iter().fold(self.counts, u64::saturating_add);
    }

    fn add_evidence(&mut self, evidence: EvidenceCounts) {
        let EvidenceCounts { timer_samples, windows, confirmed_windows, transfers } = evidence;
        self.add([timer_samples, windows, confirmed_windows, transfers]);
    }

    fn add_hardware(&mut self, counters: Option<&Counters>) {
        if let Some(counters) = counters {
            self.hardware += counters;
        }
    }

    fn sum(mut self) -> u64 {
        self.add(self.hardware.values().chain(self.cycles.values()));
        self.counts
    }
}
