//! Snapshots as JSON. Whatever [`parse`] accepts is safe to index and to add up.

mod agreement;

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use c2c_model::{
    Counters, EvidenceCounts, JOURNAL_MAGIC, Latencies, LineSize, MAX_TOTAL, Samples, Text,
    mistaken_file,
};
use serde::{Deserialize, Serialize};

use crate::{Costs, Instruction, Line, Snapshot, Timeline, VERSION, identity, spelling};

const MAX_BYTES: u64 = 256 << 20;
const MAX_MEASURE: f64 = 1e15;

pub fn open(path: &Path) -> Result<Snapshot> {
    let name = Text::from(path.as_os_str().as_encoded_bytes());
    let read = || {
        let mut file = File::open(path)?;
        // The first bytes say what a large file is, which helps more than its size does.
        let mut bytes = Vec::new();
        (&mut file).take(4096).read_to_end(&mut bytes)?;
        json_object(&bytes)?;
        parse(&read_rest(bytes, file)?)
    };
    read().with_context(|| format!("cannot read {name}"))
}

pub fn starts_like_one(start: &[u8]) -> bool {
    json_object(start).is_ok()
}

pub fn read_rest(mut start: Vec<u8>, file: File) -> Result<Vec<u8>> {
    fits(file.metadata()?.len())?;
    file.take(MAX_BYTES).read_to_end(&mut start)?;
    Ok(start)
}

pub fn parse(bytes: &[u8]) -> Result<Snapshot> {
    fits(bytes.len() as u64)?;
    let json = json_object(bytes)?;
    let mut snapshot = match serde_json::from_slice::<Snapshot>(json) {
        Ok(snapshot) if snapshot.version == VERSION => snapshot,
        other => return check_header(json).and_then(|()| other.map_err(damaged)),
    };
    sum_of_counts(&snapshot).map_err(damaged)?;
    agreement::check(&snapshot).map_err(|cause| {
        anyhow!(
            "the snapshot's findings and executables disagree: {cause}. Copy or record it again"
        )
    })?;
    spelling::restore(&mut snapshot);
    identity::add_ids(&mut snapshot);
    Ok(snapshot)
}

/// Tells another kind of JSON, or another version, from a damaged snapshot.
fn check_header(json: &[u8]) -> Result<()> {
    #[derive(Deserialize)]
    struct Header {
        version: Option<serde_json::Value>,
        findings: Option<serde::de::IgnoredAny>,
    }

    let header: Header = serde_json::from_slice(json).map_err(damaged)?;
    match (header.version.and_then(|version| version.as_u64()), header.findings) {
        (Some(version), Some(_)) if version == u64::from(VERSION) => Ok(()),
        (Some(version), Some(_)) if version > u64::from(VERSION) => bail!(
            "it is a version {version} snapshot, and this c2c-live reads version {VERSION}: \
             upgrade c2c-live"
        ),
        _ => bail!("it is JSON, but not a snapshot. {HOW_TO_SAVE}"),
    }
}

/// A snapshot, or a diff of two.
pub fn write(document: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    serde_json::to_writer_pretty(&mut out, document)?;
    writeln!(out)?;
    out.flush()
}

const HOW_TO_SAVE: &str = "To save one, run c2c-live with `-o FILE` and without `--stdio`";

fn json_object(bytes: &[u8]) -> Result<&[u8]> {
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    match json.trim_ascii_start() {
        _ if let Some(kind) = mistaken_file(bytes) => bail!("it is not a snapshot, but {kind}"),
        [b'{', ..] => Ok(json),
        [] => bail!("it is empty. {HOW_TO_SAVE}"),
        other if other.starts_with(b"PERFILE") => bail!(
            "it is a perf.data recording, not a snapshot. \
             `c2c-live report -i FILE --json` makes a snapshot of it"
        ),
        other if other.starts_with(JOURNAL_MAGIC) => bail!(
            "it is a journal, not a snapshot. `c2c-live report -i FILE --json` makes a snapshot of it"
        ),
        _ => bail!("it is not a snapshot, which is a JSON object in UTF-8. {HOW_TO_SAVE}"),
    }
}

fn fits(bytes: u64) -> Result<()> {
    ensure!(
        bytes <= MAX_BYTES,
        "it is over the limit of {} MiB for a snapshot. `jq -c . FILE` makes one smaller",
        MAX_BYTES >> 20
    );
    Ok(())
}

fn damaged(cause: impl ToString) -> anyhow::Error {
    // serde quotes the offending value, whatever its length.
    let cause = cause.to_string();
    let (what, place) = cause.split_at(cause.rfind(" at line ").unwrap_or(cause.len()));
    let what = Text::from(what).chars().take(200).collect::<String>();
    anyhow!("the snapshot is damaged or cut short ({what}{place}). Copy or record it again")
}

/// Fails if any of its numbers is impossible.
pub(crate) fn sum_of_counts(snapshot: &Snapshot) -> Result<u64> {
    let mut totals = Totals::default();
    measure("duration_s", [Some(snapshot.duration_s)])?;
    measure("busy_cpus", [snapshot.busy_cpus])?;
    for samples in [Some(snapshot.samples), snapshot.hardware_samples].into_iter().flatten() {
        let Samples { total, on_lines, not_admitted, unresolved, lost } = samples;
        totals.add([total, on_lines, not_admitted, unresolved, lost]);
    }
    if let Some(Timeline { ends_s, busy_cpus }) = &snapshot.timeline {
        measure(
            "the timeline",
            ends_s.iter().chain(busy_cpus.iter().flatten()).copied().map(Some),
        )?;
    }
    totals.add_hardware(snapshot.hardware.as_ref());
    for executable in &snapshot.executables {
        totals.add([
            executable.samples,
            executable.parallel_samples,
            executable.unresolved_samples,
            executable.unstalled_samples,
            executable.unwatched_samples,
        ]);
        measure("cpu_seconds", [executable.cpu_seconds])?;
    }
    for finding in &snapshot.findings {
        let shares = [finding.time_percent, finding.worst_thread_percent, finding.false_percent];
        measure("a finding's share of time", shares)?;
        let waste = finding.waste_percent.into_iter().flat_map(|it| [it.low, it.estimate, it.high]);
        measure("waste_percent", waste.map(Some))?;
        measure("transfers_per_second", [finding.transfers_per_second])?;
        measure("samples", finding.executables.iter().map(|blame| Some(blame.samples)))?;
        measure("false_samples", finding.executables.iter().map(|blame| blame.false_samples))?;
        measure("saves_percent", finding.cures.iter().map(|cure| cure.saves_percent))?;
        let costs = finding.timeline.iter().flat_map(Costs::steps);
        measure("a finding's timeline", costs.copied().map(Some))?;
        let instructions = finding.listings.iter().flat_map(|listing| &listing.instructions);
        totals.add(instructions.flat_map(Instruction::counts));
        totals.add([finding.line_count as u64]);
        totals.add_evidence(finding.evidence);
    }
    for line in snapshot.lines.iter().chain(&snapshot.other_lines) {
        check_line(line, snapshot.line_bytes, snapshot.findings.len(), &mut totals)
            .map_err(|cause| anyhow!("cache line {}: {cause}", line.address))?;
    }
    let sum = totals.sum();
    ensure!(sum < MAX_TOTAL, "its counts are impossibly large");
    Ok(sum)
}

fn check_line(line: &Line, length: LineSize, findings: usize, totals: &mut Totals) -> Result<()> {
    ensure!(
        line.address == length.line_of(line.address),
        "its address is not a multiple of {length}"
    );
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

fn measure(name: &str, values: impl IntoIterator<Item = Option<f64>>) -> Result<()> {
    match values.into_iter().flatten().find(|value| !(0.0..MAX_MEASURE).contains(value)) {
        Some(value) => bail!("{name} cannot be {value:e}"),
        None => Ok(()),
    }
}

/// Every count in a snapshot, added up without overflow.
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

#[cfg(test)]
mod tests;
