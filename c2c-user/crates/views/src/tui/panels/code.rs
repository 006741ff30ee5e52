//! Declarations, source and instructions.

use c2c_model::Language;
use c2c_report::{Edit, Line as CacheLine};
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::prose::{Lines, paragraph, rule};
use crate::names::shorten;
use crate::tui::app::{Details, Instructions};
use crate::{Tables, edits, excerpts, listing};

/// Rows above the busiest instruction, when the panel opens.
const LEAD: usize = 8;

pub fn edit(edit: &Edit, language: Option<Language>, width: usize) -> Lines {
    let rows =
        edits::both(edit, language, width.saturating_sub(2)).into_iter().map(|(style, text)| {
            let row = Line::from(format!("  {text}"));
            match style {
                edits::Style::Changed => row.green().bold(),
                edits::Style::Boundary => row.dim(),
                edits::Style::Heading | edits::Style::Kept => row,
            }
        });
    paragraph("  ", &edits::title(edit), width).into_iter().chain(rows).collect()
}

pub fn source(tables: &Tables, line: &CacheLine, width: usize) -> Lines {
    let excerpts = excerpts::excerpts(&tables.report, line, &tables.display);
    let why_none = excerpts::why_none(line, &tables.display).filter(|_| excerpts.is_empty());
    let rows =
        excerpts::text(&excerpts, width.saturating_sub(2)).into_iter().map(|(is_marked, text)| {
            let row = Line::from(format!("  {text}"));
            if is_marked { row.bold() } else { row }
        });
    rows.chain(why_none.iter().flat_map(|why| paragraph("  ", why, width))).collect()
}

/// The first is a title. It scrolls to the first access, if it has just been opened.
pub fn instructions(details: &mut Details, width: usize) -> Lines {
    let tables = details.tables.clone();
    let finding =
        tables.lines.get(details.line).and_then(|it| tables.report.findings.get(it.finding?));
    let Some(finding) = finding.filter(|finding| !finding.listings.is_empty()) else {
        return [vec![rule("Instructions", width)], paragraph("", listing::NONE, width)].concat();
    };
    let (mut lines, mut first) =
        (vec![rule("Instructions, by function, busiest first", width)], None);
    for function in &finding.listings {
        let mut rows = listing::text(function, !tables.display.no_source).into_iter();
        lines.push(Line::from(shorten(&listing::title(function), width)).bold());
        lines.extend(rows.next().map(|(_, titles)| Line::from(titles).bold()));
        for (style, text) in rows {
            first = first.or((style == listing::Style::Sampled).then_some(lines.len()));
            lines.push(match style {
                listing::Style::Sampled => Line::from(text).red().bold(),
                listing::Style::Remark => Line::from(text).dim(),
                listing::Style::Heading | listing::Style::Plain => Line::from(text),
            });
        }
        lines.push(Line::default());
    }
    if let Some(Instructions { top: top @ None }) = &mut details.instructions {
        *top = first.map(|row| row.saturating_sub(LEAD));
    }
    [lines, paragraph("", &listing::key(finding), width)].concat()
}
