//! The run's notes, the keys, and every column.

use ratatui::text::Line;

use super::details;
use super::prose::{Panel, paragraph, rule};
use crate::tui::app::{App, TableKind};
use crate::tui::keys::KEYS;
use crate::tui::table::Heading;

const HEADER: &[(&str, &str)] = &[
    ("lost", "Samples that the kernel or a full map dropped"),
    ("unresolved", "Samples whose data address could not be worked out"),
    ("CPUs busy", "The mean number of CPUs that the target kept busy"),
    ("own cost", "What c2c-live itself uses: a share of one core, and resident memory"),
];

pub fn lines(app: &App, width: usize) -> Panel {
    let mut lines = Vec::new();
    let mut section = |title: &str, entries: &[(&str, &str)]| {
        let widest = entries.iter().map(|(term, _)| term.chars().count()).max().unwrap_or(0);
        lines.extend((!entries.is_empty()).then(|| rule(title, width)));
        for (term, meaning) in entries {
            lines.extend(paragraph(&format!("  {term:widest$}  "), meaning, width));
        }
        lines.extend((!entries.is_empty()).then(Line::default));
    };
    let tables = app.shown.as_ref().map(|shown| &shown.tables);
    let notes = tables.iter().flat_map(|r| r.report.blind.iter().chain(&r.report.notes));
    section("Notes on this run", &Vec::from_iter(notes.map(|note| ("-", &**note))));
    section("Keys", KEYS);
    section("The header", HEADER);
    let of_accesses = tables.into_iter().flat_map(|tables| details::columns(tables));
    for (title, headings) in [
        ("Columns of the findings", app.data_of(TableKind::Findings).headings),
        ("Columns of a line's accesses", of_accesses.map(Heading::of).collect()),
        ("Columns of the function view", app.data_of(TableKind::Functions).headings),
        ("Columns of the table of lines", app.data_of(TableKind::Lines).headings),
    ] {
        section(title, &Vec::from_iter(headings.iter().map(|h| (h.title.as_str(), h.help))));
    }
    lines
}
