//! Everything about one line: the finding in words, the bytes, the accesses, and who made them.

use ratatui::style::Stylize;
use ratatui::text::Line;

use super::{Lines, paragraph, rule};
use crate::report::columns::Column;
use crate::report::{AccessRow, CallStack, LineRow, Report, picture};
use crate::tui::app::Details;
use crate::tui::sheet::{Fit, Heading, cells, favouring};

#[rustfmt::skip]
const FIRST: &[&str] = &[
    "Offset", "Size", "Kind", "Time", "HITM RmtHitm", "HITM LclHitm", "Peer Snoop Rmt",
    "Peer Snoop Lcl", "Pid", "Tid", "Field", "Symbol", "Source:Line",
];
const MOST_THREADS: usize = 8;

pub fn columns(report: &Report) -> Vec<&'static Column<AccessRow>> {
    favouring(FIRST, report.access_columns())
}

pub fn lines(details: &mut Details, width: usize) -> Lines {
    let report = details.report.clone();
    let Some(line) = report.lines.get(details.line) else { return Vec::new() };
    let mut lines = vec![rule(&title(details, line), width)];
    if details.gone {
        lines.push(Line::from("This line is no longer listed. This is its last sight.").yellow());
    }
    for member in report.members(line) {
        lines.extend(picture::draw(member).into_iter().map(|row| Line::from(format!("  {row}"))));
    }
    lines.extend(accesses(&report, line, &mut details.left, width));
    lines.push(Line::default());
    if let Some(finding) = line.finding.and_then(|index| report.snapshot.findings.get(index)) {
        lines.extend(finding.advice.iter().flat_map(|advice| paragraph("", advice, width)));
    }
    for member in report.members(line) {
        lines.extend(member.unnamed.iter().flat_map(|why| paragraph("", why, width)));
    }
    lines.push(Line::default());
    lines.push(rule("Threads and callers", width));
    lines.extend(line.accesses.iter().flat_map(|access| origins(&report, access, width)));
    lines
}

fn title(details: &Details, line: &LineRow) -> String {
    let mut title = format!("Line {}", line.address);
    let siblings = details.siblings();
    if let Some(place) =
        siblings.iter().position(|l| *l == line.index).filter(|_| siblings.len() > 1)
    {
        title += &format!(" ({} of {} listed)", place + 1, siblings.len());
    }
    title.extend(line.verdict.map(|verdict| format!(": {verdict}")));
    title.extend(line.object.as_ref().map(|object| format!(" in {object}")));
    title
}

fn accesses(report: &Report, line: &LineRow, left: &mut usize, width: usize) -> Lines {
    let columns = columns(report);
    let headings: Vec<_> = columns.iter().map(|column| Heading::of(column)).collect();
    let rows: Vec<_> = line.accesses.iter().map(|row| cells(report, &columns, row)).collect();
    let fit_from = |left| {
        let cells = rows.iter().map(Vec::as_slice);
        Fit::new(&headings, cells, (left, report.display.full_symbols), width)
    };
    *left = (0..*left).find(|left| fit_from(*left).shows_last()).unwrap_or(*left);
    let fit = fit_from(*left);
    [fit.titles(None)].into_iter().chain(rows.iter().map(|row| fit.row(row, None, false))).collect()
}

fn origins(report: &Report, access: &AccessRow, width: usize) -> Lines {
    let address = access.code_address.map(|address| address.to_string());
    let function = access.symbol.as_deref().or(address.as_deref()).unwrap_or("unknown code");
    let source = access.source.as_ref().filter(|_| !report.display.no_source);
    let source = source.map(|source| format!(" at {source}")).unwrap_or_default();
    let mut lines =
        paragraph(&format!("  {:>3}  ", access.offset), &format!("{function}{source}"), width);

    let threads = &access.tally.threads;
    let mut names: Vec<_> = (threads.iter().take(MOST_THREADS))
        .map(|(_, tid)| match tid.map(|tid| (tid, report.thread_name(tid))) {
            Some((tid, Some(name))) => format!("{tid}:{name}"),
            Some((tid, None)) => tid.to_string(),
            None => "threads that ended".into(),
        })
        .collect();
    names.extend(
        (threads.len() > names.len()).then(|| format!("{} more", threads.len() - MOST_THREADS)),
    );
    lines.extend(paragraph("         by ", &names.join(", "), width));
    for stack in &access.stacks {
        let lead = format!("         {:.0}% ", stack.percent);
        lines.extend(paragraph(&lead, &callers(report, stack), width));
    }
    lines
}

fn callers(report: &Report, stack: &CallStack) -> String {
    let mut names: Vec<_> = (stack.frames.iter())
        .map(|frame| frame.symbol.as_ref().map_or(frame.address.to_string(), ToString::to_string))
        .collect();
    if report.display.callers.outermost_first {
        names.reverse();
        return format!("via {}", names.join(" → "));
    }
    format!("from {}", names.join(" ← "))
}
