//! A run and its findings in plain words, for every view.

mod indirect;
mod page;
mod uses;

use c2c_model::{Estimate, EvidenceCounts, Machine, Samples, Text, Verdict};
use c2c_report::{Cure, Finding, Line, Remedy, Report, Runs, Scope, Storage};
use itertools::Itertools;
pub use page::write;
pub use uses::{cells, uses};

/// Wraps a text, and indents its later rows by the width of `lead`. A path or a flag is never
/// broken at its signs.
pub fn wrapped(lead: &str, text: &str, width: usize) -> Vec<String> {
    let indent = " ".repeat(textwrap::core::display_width(lead));
    let options =
        textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation);
    let rows = textwrap::wrap(text, options.initial_indent(lead).subsequent_indent(&indent));
    rows.into_iter().map(String::from).collect()
}

pub fn worst_line(report: &Report, finding: usize) -> Option<&Line> {
    report.lines.iter().find(|line| line.finding == Some(finding))
}

/// Returns a finding's cures. An early snapshot has only their text, which then becomes one cure.
pub fn cures(finding: &Finding) -> Vec<Cure> {
    let text = finding.advice.as_deref().filter(|_| finding.cures.is_empty());
    let only = text.map(|text| Cure::new(Remedy::Other, text));
    finding.cures.iter().cloned().chain(only).collect()
}

/// Returns what a report has to say before its findings, if they do not speak for themselves.
pub fn caveat(report: &Report) -> Option<String> {
    match (&report.blind, report.findings.is_empty()) {
        (Some(why), true) => Some(format!("Cannot tell whether anything is contended. {why}")),
        (Some(why), false) => Some(format!("The view is incomplete. {why}")),
        (None, true) => Some("No contention found.".into()),
        (None, false) => None,
    }
}

pub fn notes(report: &Report) -> Vec<&str> {
    let is_of_part = report.findings.iter().any(|it| report.scope(it).executable.is_some());
    let scoped = is_of_part.then_some(
        "Several programs ran, so a finding's shares are of its own program's CPU time, as the gate's \
         are. Those in a snapshot are of the whole target.",
    );
    let timed = report.has_timer().then_some(
        "Waste is an estimate of the CPU time spent waiting for cache lines, not a promised \
         speed-up. Time asleep on a lock is not measured.",
    );
    let merged = report.merged.as_ref().filter(|_| !report.findings.is_empty()).map(|_| {
        "A finding's cost and evidence are summed over all runs. Its lines, callers and advice are \
         those of the run in which it cost most, and of any that adds a field or a function."
    });
    report.notes.iter().map(|note| &**note).chain(merged).chain(scoped).chain(timed).collect()
}

/// Says where and when a run was made, such as "at 2026-03-01T09:30:00Z on build-7 (Intel Xeon, 2
/// CPUs, Linux 6.1)".
pub fn origin(host: &Option<Text>, machine: &Machine, started_at: &Option<Text>) -> Option<String> {
    let Machine { processor, cpus, kernel } = machine;
    let kind = [
        processor.as_ref().map(Text::to_string),
        cpus.map(|cpus| count(cpus.into(), "CPU")),
        kernel.as_ref().map(|kernel| format!("Linux {kernel}")),
    ];
    let kind = Some(kind.iter().flatten().join(", ")).filter(|it| !it.is_empty());
    let parts = [
        started_at.as_ref().map(|date| format!("at {date}")),
        host.as_ref().map(|host| format!("on {host}")),
        kind.map(|kind| format!("({kind})")),
    ];
    Some(parts.iter().flatten().join(" ")).filter(|it| !it.is_empty())
}

/// Returns the facts about a run, each with its name.
pub fn overview(report: &Report) -> Vec<(&'static str, String)> {
    let mut sources =
        format!("{}, for {:.1} s", report.sources.iter().join(", "), report.duration_s);
    sources.extend(report.busy_cpus.map(|cpus| format!(", keeping {cpus:.1} CPUs busy")));
    let accounts = |name: &str, passed_over: &str, samples: Samples| {
        let Samples { total, on_lines, not_admitted, unresolved, lost } = samples;
        format!(
            "{total} {name} ({on_lines} on lines, {not_admitted} {passed_over}, {unresolved} \
             unresolved, {lost} lost)"
        )
    };
    let has_timer = report.has_timer();
    let facts = [
        ("Target", Some(report.target.to_string())),
        ("Run", origin(&report.host, &report.machine, &report.started_at)),
        ("Merged", report.merged.as_ref().map(|it| merged(&it.all, report.cpu_seconds()))),
        ("Sources", Some(sources)),
        ("Samples", has_timer.then(|| accounts("timer", "at no memory access", report.samples))),
        ("Samples", report.hardware_samples.map(|it| accounts("hardware", "not admitted", it))),
    ];
    facts.into_iter().filter_map(|(name, text)| Some((name, text?))).collect()
}

fn merged(all: &Runs, cpu_seconds: f64) -> String {
    let mut text = count(all.runs.into(), "run");
    let hosts = all.hosts.len() as u64;
    text.extend((hosts > 0).then(|| format!(" on {}", count(hosts, "host"))));
    text.extend((cpu_seconds > 0.0).then(|| format!(", with {cpu_seconds:.1} s of CPU time")));
    text
}

/// Says how often a merged finding was seen, such as "3 of 10 runs, on 2 of 5 hosts".
fn seen(report: &Report, finding: &Finding) -> Option<String> {
    let (own, all) = (finding.seen.as_ref()?, &report.merged.as_ref()?.all);
    let mut text = format!("{} of {}", own.runs, count(all.runs.into(), "run"));
    let (hosts, all_hosts) = (own.hosts.len(), all.hosts.len());
    text.extend((all_hosts > 1).then(|| format!(", on {hosts} of {all_hosts} hosts")));
    Some(text)
}

/// Names what a share is of, such as "CPU time" or "`bench`'s CPU time".
pub fn whose_time(scope: Scope) -> String {
    scope.file_name().map_or("CPU time".into(), |name| format!("`{name}`'s CPU time"))
}

/// Returns a finding's waste, or else the best figure that it has, and what that figure means.
pub fn cost(report: &Report, finding: &Finding) -> (String, String) {
    let scope = report.scope(finding);
    match (finding.waste_percent, finding.time_percent) {
        (Some(waste), _) => {
            (percent(scope.share(waste.estimate)), format!("of {} wasted", whose_time(scope)))
        }
        (None, Some(time)) => {
            (percent(scope.share(time)), format!("of {} at its accesses", whose_time(scope)))
        }
        (None, None) => (finding.evidence.transfers.to_string(), "HITMs".into()),
    }
}

/// Names a finding by its object, or else by its address.
pub fn subject(finding: &Finding) -> String {
    let address = || finding.lines.first().map(|address| format!("data at {address}"));
    finding.object().map(|it| it.to_string()).or_else(address).unwrap_or("unnamed data".into())
}

/// Sums a finding up, such as "false sharing wastes about 25% of CPU time (15 to 35%), in `Pool`
/// (heap, 192 bytes)". `line` is its worst line.
pub fn headline(report: &Report, finding: &Finding, line: Option<&Line>) -> String {
    let (mut text, scope) = (finding.verdict.to_string(), report.scope(finding));
    let (whose, percent) = (whose_time(scope), |share| percent(scope.share(share)));
    text += &match (finding.waste_percent, finding.time_percent) {
        (Some(Estimate { low, estimate, high }), _) => format!(
            " wastes about {} of {whose} ({} to {})",
            percent(estimate),
            percent(low).trim_end_matches('%'),
            percent(high)
        ),
        (None, Some(time)) => format!(", {} of {whose}", percent(time)),
        (None, None) => format!(", {}", count(finding.evidence.transfers, "HITM")),
    };
    if let Some(part) = finding.false_percent.filter(|_| finding.verdict == Verdict::Mixed) {
        text += &format!(", {} as false sharing", percent(part));
    }
    match (finding.object(), finding.lines.first()) {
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
        let mapping = line.mapping.as_ref().filter(|_| finding.objects.is_empty());
        [
            storage.map(String::from),
            mapping.map(ToString::to_string),
            line.object_bytes.map(|bytes| count(bytes, "byte")),
        ]
    });
    let spread = (finding.line_count > 1).then(|| format!("over {} lines", finding.line_count));
    let facts: Vec<_> = facts.chain([spread]).flatten().collect();
    text.extend((!facts.is_empty()).then(|| format!(" ({})", facts.join(", "))));
    text.extend(line.and_then(indirect::callers).map(|callers| format!(": {callers}")));
    text.extend(seen(report, finding).map(|seen| format!("; seen in {seen}")));
    text
}

pub fn evidence(report: &Report, finding: &Finding) -> String {
    let EvidenceCounts { timer_samples, windows, confirmed_windows, transfers } = finding.evidence;
    let facts = [
        (timer_samples > 0).then(|| count(timer_samples, "timer sample")),
        (windows > 0).then(|| {
            format!("transfers in {confirmed_windows} of {}", count(windows, "watchpoint window"))
        }),
        (windows == 0 && timer_samples > 0).then(|| "no watchpoint window".into()),
        (transfers > 0)
            .then(|| format!("{} from another core's cache", count(transfers, "hardware sample"))),
    ];
    let travel = match (finding.transfers_per_second, finding.distance) {
        (Some(rate), Some(distance)) => {
            format!(" About {} transfers a second, {distance}.", roughly(rate))
        }
        (Some(rate), None) => format!(" About {} transfers a second.", roughly(rate)),
        (None, Some(distance)) => format!(" The line travels {distance}."),
        (None, None) => String::new(),
    };
    let time = finding.time_percent.zip(finding.worst_thread_percent).map(|(all, worst)| {
        let scope = report.scope(finding);
        let (all, worst, whose) = (percent(scope.share(all)), percent(worst), whose_time(scope));
        format!(" The accesses take {all} of {whose}, and {worst} of the worst thread's.")
    });
    let facts = facts.iter().flatten().join("; ");
    format!("Evidence: {facts}.{travel}{}", time.unwrap_or_default())
}

/// Spells a number to two significant figures.
fn roughly(number: f64) -> String {
    let unit = 10f64.powf(number.max(10.0).log10().floor() - 1.0);
    match (number / unit).round() * unit {
        millions @ 1e6.. => format!("{} million", millions / 1e6),
        fewer => format!("{fewer}"),
    }
}

pub fn percent(share: f64) -> String {
    format!("{share:.*}%", usize::from(share < 10.0))
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
