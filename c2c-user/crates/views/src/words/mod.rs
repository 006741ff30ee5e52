//! The findings in plain words, which open the text report.

mod takers;
mod uses;

use std::io::{self, Write};

use c2c_model::{Estimate, Evidence, Samples, Source, Verdict};
use c2c_snapshot::{Finding, Line, Snapshot, Storage};
pub use uses::uses;

use super::picture;

const WIDTH: usize = 100;
const MOST_FINDINGS: usize = 10;
/// Pictures take room, so only the worst findings get one.
const MOST_PICTURES: usize = 3;

pub fn write(snapshot: &Snapshot, out: &mut dyn Write) -> io::Result<()> {
    for sentence in overview(snapshot) {
        paragraph(out, "", &sentence)?;
    }
    writeln!(out)?;
    match (&snapshot.blind, snapshot.findings.is_empty()) {
        (Some(why), true) => {
            paragraph(out, "", &format!("Cannot tell whether anything is contended. {why}\n"))?
        }
        (Some(why), false) => paragraph(out, "", &format!("The view is incomplete. {why}\n"))?,
        (None, true) => writeln!(out, "No contention found.\n")?,
        (None, false) => {}
    }
    for (index, finding) in snapshot.findings.iter().enumerate().take(MOST_FINDINGS) {
        let line = snapshot.lines.iter().find(|line| line.finding == Some(index));
        paragraph(out, &format!("{}. ", index + 1), &headline(finding, line))?;
        for text in line.iter().flat_map(|line| uses(line, snapshot.line_bytes, WIDTH - 5)) {
            writeln!(out, "     {text}")?;
        }
        if let Some(line) = line.filter(|_| index < MOST_PICTURES) {
            writeln!(out)?;
            picture::draw(line, snapshot.line_bytes)
                .iter()
                .try_for_each(|row| writeln!(out, "     {row}"))?;
            writeln!(out)?;
        }
        let unnamed = line.and_then(|line| line.unnamed.as_deref());
        let sentences = [Some(&*evidence(finding)), unnamed, finding.advice.as_deref()]
            .map(|it| it.map(String::from));
        sentences.iter().flatten().try_for_each(|sentence| paragraph(out, "   ", sentence))?;
        writeln!(out)?;
    }
    if let Some(more @ 1..) = snapshot.findings.len().checked_sub(MOST_FINDINGS) {
        writeln!(out, "{more} smaller findings are in the tables below, and in --json.\n")?;
    }
    let timed = snapshot.sources.contains(&Source::Timer).then_some(
        "Waste is an estimate of the CPU time spent waiting for cache lines, not a promised \
         speed-up. Time asleep on a lock is not measured.",
    );
    let notes: Vec<_> = snapshot.notes.iter().map(|note| &**note).chain(timed).collect();
    notes.iter().try_for_each(|note| paragraph(out, "Note: ", note))?;
    if notes.is_empty() { Ok(()) } else { writeln!(out) }
}

fn paragraph(out: &mut dyn Write, prefix: &str, text: &str) -> io::Result<()> {
    let indent = " ".repeat(prefix.len());
    let options = textwrap::Options::new(WIDTH).initial_indent(prefix).subsequent_indent(&indent);
    writeln!(
        out,
        "{}",
        textwrap::fill(text, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
    )
}

fn overview(snapshot: &Snapshot) -> Vec<String> {
    let sources: Vec<_> = snapshot.sources.iter().map(Source::to_string).collect();
    let busy = snapshot.busy_cpus.map(|cpus| format!(", keeping {cpus:.1} CPUs busy"));
    let mut sentences = vec![
        format!("Target:  {}", snapshot.target),
        format!(
            "Sources: {}, for {:.1} s{}",
            sources.join(", "),
            snapshot.duration_s,
            busy.unwrap_or_default()
        ),
    ];
    let accounts = |name: &str, passed_over: &str, samples: Samples| {
        let Samples { total, on_lines, not_admitted, unresolved, lost } = samples;
        format!(
            "Samples: {total} {name} ({on_lines} on lines, {not_admitted} {passed_over}, {unresolved} \
             unresolved, {lost} lost)"
        )
    };
    if snapshot.sources.contains(&Source::Timer) {
        sentences.push(accounts("timer", "at no memory access", snapshot.samples));
    }
    sentences.extend(
        snapshot.hardware_samples.map(|samples| accounts("hardware", "not admitted", samples)),
    );
    sentences
}

/// Such as "false sharing wastes about 25% of CPU time (15 to 35%), in `Pool` (heap, 192 bytes)".
/// `line` is its worst.
pub fn headline(finding: &Finding, line: Option<&Line>) -> String {
    let mut text = finding.verdict.to_string();
    text += &match (finding.waste_percent, finding.time_percent) {
        (Some(Estimate { low, estimate, high }), _) => format!(
            " wastes about {} of CPU time ({} to {})",
            percent(estimate),
            percent(low).trim_end_matches('%'),
            percent(high)
        ),
        (None, Some(time)) => format!(", {} of CPU time", percent(time)),
        (None, None) => format!(", {}", count(finding.evidence.transfers, "HITM")),
    };
    if let Some(part) = finding.false_percent.filter(|_| finding.verdict == Verdict::Mixed) {
        text += &format!(", {} as false sharing", percent(part));
    }
    match (&finding.object, finding.lines.first()) {
        (Some(object), _) => text += &format!(", in `{object}`"),
        (None, Some(address)) => text += &format!(", at {address}"),
        (None, None) => {}
    }
    let facts = line.into_iter().flat_map(|line| {
        let storage = match line.storage {
            _ if line.in_runtime => Some("the JVM's own metadata"),
            Storage::Global => Some("global"),
            Storage::Heap => Some("heap"),
            Storage::Stack => Some("stack"),
            Storage::Shared => Some("shared memory"),
            Storage::Kernel => Some("kernel"),
            Storage::Unknown => None,
        };
        let mapping = line.mapping.as_ref().filter(|_| finding.object.is_none());
        [
            storage.map(String::from),
            mapping.map(ToString::to_string),
            line.object_bytes.map(|bytes| count(bytes, "byte")),
        ]
    });
    let spread = (finding.line_count > 1).then(|| format!("over {} lines", finding.line_count));
    let facts: Vec<_> = facts.chain([spread]).flatten().collect();
    text.extend((!facts.is_empty()).then(|| format!(" ({})", facts.join(", "))));
    text.extend(line.and_then(takers::takers).map(|takers| format!(": {takers}")));
    text
}

pub fn evidence(finding: &Finding) -> String {
    let Evidence { timer_samples, windows, confirmed_windows, transfers } = finding.evidence;
    let facts = [
        (timer_samples > 0).then(|| count(timer_samples, "timer sample")),
        (windows > 0).then(|| {
            format!("transfers in {confirmed_windows} of {}", count(windows, "watchpoint window"))
        }),
        (windows == 0 && timer_samples > 0).then(|| "no watchpoint window".into()),
        (transfers > 0)
            .then(|| format!("{} from another core's cache", count(transfers, "hardware sample"))),
    ];
    let journeys = match (finding.transfers_per_second, finding.distance) {
        (Some(rate), Some(distance)) => {
            format!(" About {} transfers a second, {distance}.", roughly(rate))
        }
        (Some(rate), None) => format!(" About {} transfers a second.", roughly(rate)),
        (None, Some(distance)) => format!(" The line travels {distance}."),
        (None, None) => String::new(),
    };
    let time = finding.time_percent.zip(finding.worst_thread_percent).map(|(all, worst)| {
        let (all, worst) = (percent(all), percent(worst));
        format!(" The accesses take {all} of CPU time, and {worst} of the worst thread's.")
    });
    format!(
        "Evidence: {}.{journeys}{}",
        facts.into_iter().flatten().collect::<Vec<_>>().join("; "),
        time.unwrap_or_default()
    )
}

/// To two figures.
fn roughly(number: f64) -> String {
    let unit = 10f64.powf(number.max(10.0).log10().floor() - 1.0);
    match (number / unit).round() * unit {
        millions @ 1e6.. => format!("{} million", millions / 1e6),
        fewer => format!("{fewer}"),
    }
}

fn percent(share: f64) -> String {
    format!("{share:.*}%", usize::from(share < 10.0))
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
