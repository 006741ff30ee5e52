//! Declarations, source and instructions.

use c2c_model::Language;
use c2c_report::{Edit, Line as CacheLine};
use ratatui::style::{Color, Stylize};
use ratatui::text::Line;

use super::prose::{Panel, paragraph, rule};
use crate::names::shorten;
use crate::row_style::RowStyle;
use crate::tui::app::{Details, Instructions};
use crate::{Tables, edits, excerpts, listing};

/// When the panel opens, this many rows are shown above the first instruction with samples.
const ROWS_ABOVE: usize = 8;

pub fn edit(edit: &Edit, language: Option<Language>, width: usize) -> Panel {
    let rows = edits::both(edit, language, width.saturating_sub(2)).into_iter();
    let rows = rows.map(|(style, text)| styled(style, format!("  {text}"), Color::Green));
    paragraph("  ", &edits::title(edit), width).into_iter().chain(rows).collect()
}

fn styled(style: RowStyle, text: String, marked: Color) -> Line<'static> {
    match style {
        RowStyle::Marked => Line::from(text).fg(marked).bold(),
        RowStyle::Remark => Line::from(text).dim(),
        RowStyle::Heading | RowStyle::Plain => Line::from(text),
    }
}

pub fn source(tables: &Tables, line: &CacheLine, width: usize) -> Panel {
    let excerpts = excerpts::excerpts(&tables.report, line, &tables.display);
    let why_none = excerpts::why_none(line, &tables.display).filter(|_| excerpts.is_empty());
    let rows =
        excerpts::text(&excerpts, width.saturating_sub(2)).into_iter().map(|(is_marked, text)| {
            let row = Line::from(format!("  {text}"));
            if is_marked { row.bold() } else { row }
        });
    rows.chain(why_none.iter().flat_map(|why| paragraph("  ", why, width))).collect()
}

/// Returns a title, and then the instructions. If the panel has just opened, this scrolls it to the
/// first access.
pub fn instructions(details: &mut Details, width: usize) -> Panel {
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
            first = first.or((style == RowStyle::Marked).then_some(lines.len()));
            lines.push(styled(style, text, Color::Red));
        }
        lines.push(Line::default());
    }
    if let Some(Instructions { top: top @ None }) = &mut details.instructions {
        *top = first.map(|row| row.saturating_sub(ROWS_ABOVE));
    }
    [lines, paragraph("", &listing::key(finding), width)].concat()
}
