//! Two runs side by side, as text and as Markdown.

use std::io::{self, Write};

use c2c_compare::diff::{Change, Diff, DiffEntry, Measure, PartDiff, RunInfo, Share};
use c2c_model::{Verdict, sentence};
use itertools::Itertools;

use crate::display::PAGE;
use crate::markdown::{code, prose, row};
use crate::names::cut_end;
use crate::words::{origin, wrapped};

/// These keep the Markdown within the length of a comment.
const MAX_MARKDOWN_ENTRIES: usize = 50;
const LONGEST_LABEL: usize = 200;
const REST_GREW: &str = "A true part can grow where a false part is gone: the program reaches \
                         those bytes more often. Only the program's own speed says what was won.";

/// One part of an entry, as it is printed.
struct DiffRow {
    before: String,
    after: String,
    kind: String,
    label: String,
    /// The fields that it had in the earlier run, if those differ.
    earlier_fields: Option<String>,
}

pub fn text(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    let mut say =
        |lead: &str, text: &str| writeln!(out, "{}", wrapped(lead, text, PAGE).join("\n"));
    for (name, run) in [("Before: ", &diff.before), ("After:  ", &diff.after)] {
        say(name, &format!("{}: {}", run.target, about(run)))?;
        if let Some(why) = &run.blind {
            say("        ", &format!("This run was blind. {why}"))?;
        }
    }
    diff.warnings.iter().try_for_each(|warning| say("Warning: ", warning))?;
    say("", meaning(diff.measure))?;
    for section in diff.changes.chunk_by(|a, b| a.change == b.change) {
        say("", &format!("\n{}", heading(section[0].change)))?;
        for (index, row) in section.iter().flat_map(|entry| rows(entry).into_iter().enumerate()) {
            let DiffRow { before, after, kind, label, earlier_fields } = row;
            let earlier = earlier_fields.map(|it| format!("; before, in {it}")).unwrap_or_default();
            let link = if index > 0 { "and " } else { "" };
            say(
                &format!("  {before:>6} -> {after:>6}  "),
                &format!("{link}{kind}: {label}{earlier}"),
            )?;
        }
    }
    closing(diff).iter().try_for_each(|text| say("", &format!("\n{text}")))
}

pub fn markdown(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "## Cache-line contention, before and after\n")?;
    for (name, run) in [("Before", &diff.before), ("After", &diff.after)] {
        let target = code(&cut_end(&run.target, LONGEST_LABEL));
        let blind =
            run.blind.as_ref().map(|why| format!(". **This run was blind.** {}", prose(why)));
        writeln!(out, "- {name}: {target}, {}{}", prose(&about(run)), blind.unwrap_or_default())?;
    }
    diff.warnings.iter().try_for_each(|it| writeln!(out, "\n> **Warning.** {}", prose(it)))?;
    let shown = &diff.changes[..diff.changes.len().min(MAX_MARKDOWN_ENTRIES)];
    for section in shown.chunk_by(|a, b| a.change == b.change) {
        writeln!(out, "\n### {}\n", heading(section[0].change))?;
        writeln!(out, "| Part | Before | After | Where |\n|---|--:|--:|---|")?;
        for (index, it) in section.iter().flat_map(|entry| rows(entry).into_iter().enumerate()) {
            let name = |text: &str| code(&cut_end(text, LONGEST_LABEL));
            let earlier = it.earlier_fields.map(|it| format!("; before, in {}", name(&it)));
            let kind = if index > 0 { format!("and {}", it.kind) } else { sentence(&it.kind) };
            let place = name(&it.label) + &earlier.unwrap_or_default();
            row(&[prose(&kind), it.before, it.after, place], out)?;
        }
    }
    let more = Some(diff.changes.len() - shown.len()).filter(|more| *more > 0);
    more.iter().try_for_each(|more| writeln!(out, "\n{more} more are in `--format text`."))?;
    closing(diff).iter().try_for_each(|text| writeln!(out, "\n{text}"))?;
    writeln!(out, "\n{}", meaning(diff.measure))
}

fn about(run: &RunInfo) -> String {
    let place = origin(&run.host, &Default::default(), &run.started_at).map(|it| format!(", {it}"));
    format!("{} samples in {:.1} s{}", run.samples, run.duration_s, place.unwrap_or_default())
}

fn rows(entry: &DiffEntry) -> Vec<DiffRow> {
    let cell = |share: &Option<Share>| match share.as_ref().map(|share| share.percent) {
        None => "-".into(),
        Some(None) => "seen".into(),
        Some(Some(percent)) => format!("{percent:.1}%"),
    };
    let row = |(verdict, part): (Verdict, &Option<PartDiff>)| {
        let PartDiff { before, after, .. } = part.as_ref()?;
        let latest = after.as_ref().or(before.as_ref())?;
        // Without the timer, mixed sharing is not split.
        let is_whole = latest.verdict == Verdict::Mixed && entry.true_part.is_none();
        let program = entry.executable.as_ref().map(|path| path.file_name());
        let program = program.map(|name| format!(" in `{name}`")).unwrap_or_default();
        let earlier =
            before.as_ref().filter(|it| it.fields != latest.fields && !it.fields.is_empty());
        Some(DiffRow {
            before: cell(before),
            after: cell(after),
            kind: format!("{}{program}", if is_whole { latest.verdict } else { verdict }),
            label: latest.label.to_string(),
            earlier_fields: earlier.map(|it| it.fields.iter().take(4).join(", ")),
        })
    };
    let parts = [
        (Verdict::FalseSharing, &entry.false_part),
        (Verdict::TrueSharing, &entry.true_part),
        (Verdict::Unconfirmed, &entry.unconfirmed),
    ];
    parts.into_iter().filter_map(row).collect()
}

fn closing(diff: &Diff) -> Option<&'static str> {
    let rest_grew = |entry: &DiffEntry| {
        let grew =
            entry.true_part.as_ref().is_some_and(|it| it.growth() > 0.0 && !it.is_within_noise);
        grew && matches!(entry.change, Change::Fixed | Change::Better)
    };
    let is_empty = diff.changes.is_empty().then_some("Neither run has a finding.");
    is_empty.or(diff.changes.iter().any(rest_grew).then_some(REST_GREW))
}

fn heading(change: Change) -> &'static str {
    match change {
        Change::Fixed => "Fixed",
        Change::New => "New",
        Change::Worse => "Worse",
        Change::Better => "Better",
        Change::Noise => "Within sampling noise",
        Change::Kept => "In both runs",
        Change::Unconfirmed => "Unconfirmed in one run or both",
        Change::Unseen => "In one run only, but the other was blind",
        Change::Unnamed => "Not matched, for want of names: build with symbols",
    }
}

fn meaning(measure: Measure) -> &'static str {
    match measure {
        Measure::Waste => "Shares are of CPU time wasted on transfers, and are not speed-ups.",
        Measure::Time => "Shares are of CPU time at a finding's accesses, and are not speed-ups.",
        Measure::Transfers => {
            "Shares are a finding's HITMs and peer hits, of all hardware samples."
        }
        Measure::Nothing => "The runs have no source in common, so costs cannot be compared.",
    }
}

#[cfg(test)]
mod tests;
