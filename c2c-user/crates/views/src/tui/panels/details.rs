//! Everything about one line: the finding in words, the bytes, the accesses, and who made them.

use ratatui::style::Stylize;
use ratatui::text::Line;

use super::prose::{Panel, paragraph, rule};
use super::{code, origins};
use crate::columns::Column;
use crate::timeline::History;
use crate::tui::app::Details;
use crate::tui::table::{ColumnWidths, Heading, cells, to_front};
use crate::{AccessRow, LineRow, Tables, picture, words};

#[rustfmt::skip]
const FIRST: &[&str] = &[
    "Offset", "Size", "Kind", "Time", "HITM RmtHitm", "HITM LclHitm", "Peer Snoop Rmt",
    "Peer Snoop Lcl", "Pid", "Tid", "Field", "Symbol", "Source:Line",
];

pub fn columns(tables: &Tables) -> Vec<&'static Column<AccessRow>> {
    to_front(FIRST, tables.access_columns())
}

pub fn lines(details: &mut Details, width: usize) -> Panel {
    let tables = details.tables.clone();
    let Some(line) = tables.lines.get(details.line) else { return Vec::new() };
    let mut lines = vec![rule(&title(details, line), width)];
    if details.gone {
        lines.push(Line::from("This line is no longer listed. This is its last sight.").yellow());
    }
    for member in tables.members(line) {
        let rows = picture::draw(member, tables.report.line_bytes);
        lines.extend(rows.iter().map(|row| Line::from(format!("  {row}"))));
    }
    lines.extend(accesses(&tables, line, &mut details.left, width));
    lines.push(Line::default());
    let (report, worst) = (&*tables.report, tables.members(line).next());
    let finding = line.finding.and_then(|index| report.findings.get(index));
    let cures = finding.map(words::cures).unwrap_or_default();
    lines.extend(cures.iter().flat_map(|cure| paragraph("", &cure.text, width)));
    if let Some(finding) = finding {
        let headline = words::headline(report, finding, worst);
        let facts = format!("The finding: {headline}. {}", words::evidence(report, finding));
        lines.extend(paragraph("", &facts, width));
        lines.extend(History::of(report, finding).iter().flat_map(|history| {
            let chart = Line::from(format!("  {}", history.chart(width.saturating_sub(2))));
            paragraph("", &format!("When: {}", history.words()), width).into_iter().chain([chart])
        }));
    }
    for member in tables.members(line) {
        lines.extend(member.unnamed.iter().flat_map(|why| paragraph("", why, width)));
    }
    let edits = cures.iter().flat_map(|cure| &cure.edits);
    let edits = edits.flat_map(|edit| code::edit(edit, worst.and_then(|it| it.language), width));
    let sections = [
        ("Layout", edits.collect()),
        ("Source", worst.map(|it| code::source(&tables, it, width)).unwrap_or_default()),
        ("Threads and callers", origins::lines(&tables, line, width)),
    ];
    for (title, rows) in sections.into_iter().filter(|(_, rows)| !rows.is_empty()) {
        lines.extend([Line::default(), rule(title, width)].into_iter().chain(rows));
    }
    lines
}

fn title(details: &Details, line: &LineRow) -> String {
    let mut title = format!("Line {}", line.address);
    let siblings = details.siblings();
    let place = siblings.iter().position(|it| *it == line.index);
    if let Some(place) = place.filter(|_| siblings.len() > 1) {
        title += &format!(" ({} of {} listed)", place + 1, siblings.len());
    }
    title.extend(line.verdict.map(|verdict| format!(": {verdict}")));
    title.extend(line.object.as_ref().map(|object| format!(" in {object}")));
    title
}

fn accesses(tables: &Tables, line: &LineRow, left: &mut usize, width: usize) -> Panel {
    let columns = columns(tables);
    let headings: Vec<_> = columns.iter().map(|column| Heading::of(column)).collect();
    let rows: Vec<_> = line.accesses.iter().map(|row| cells(tables, &columns, row)).collect();
    let fit_from = |left| {
        let cells = rows.iter().map(Vec::as_slice);
        ColumnWidths::new(&headings, cells, (left, tables.display.full_symbols), width)
    };
    *left = (0..*left).find(|left| fit_from(*left).shows_last()).unwrap_or(*left);
    let fit = fit_from(*left);
    [fit.titles(None)].into_iter().chain(rows.iter().map(|row| fit.row(row, None, false))).collect()
}
