//! The current table, and below it as much about the selected line as there is room for.

use ratatui::style::Stylize;
use ratatui::text::Line;

use super::details;
use super::prose::{Panel, rule};
use crate::tui::app::{App, Details, TableKind};
use crate::tui::table::ColumnWidths;

/// The table keeps at least this many rows, so that the preview stays put as findings come and go.
const FEWEST_ROWS: usize = 5;

pub fn lines(app: &mut App, width: usize, height: usize) -> Panel {
    let count = app.data.rows.len();
    let name = match app.table {
        TableKind::Findings => "Findings",
        TableKind::Lines => "Cache lines",
        TableKind::Functions => "Functions, their lines' writers, and those lines",
    };
    let cursor = app.cursor();
    let mut title = format!("{name}: {} of {count}, {}", cursor.position + 1, cursor.order());
    if !app.filter.is_empty() {
        title += &format!(", matching \"{}\"", app.filter);
    }
    let room = height.saturating_sub(2);
    let rows = match app.table {
        TableKind::Findings if room >= 2 * FEWEST_ROWS => count.clamp(FEWEST_ROWS, room / 2),
        _ => room,
    };

    let whole = app.display.full_symbols;
    let (cursor, data) = app.cursor_mut();
    cursor.scroll_into(rows, count);
    let visible = || data.rows.iter().enumerate().skip(cursor.top).take(rows);
    let fit_from = |left| {
        let cells = visible().map(|(_, row)| row.cells.as_slice());
        ColumnWidths::new(&data.headings, cells, (left, whole), width)
    };
    let sorted = cursor.sorted(data);
    let mut lefts = 0..data.headings.len();
    let left = match sorted {
        Some((column, _)) if cursor.seeks_sorted => {
            lefts.find(|left| fit_from(*left).shows(column))
        }
        None if cursor.seeks_sorted => None,
        _ => lefts.find(|left| *left == cursor.left || fit_from(*left).shows_last()),
    };
    let fit = fit_from(left.unwrap_or(0));
    let mut lines = vec![rule(&title, width), fit.titles(sorted)];
    lines
        .extend(visible().map(|(at, row)| fit.row(&row.cells, row.verdict, at == cursor.position)));
    (cursor.left, cursor.seeks_sorted) = (left.unwrap_or(0), false);

    let line = cursor.selected(data).and_then(|row| row.line).filter(|_| rows < room);
    if let Some((line, shown)) = line.zip(app.shown.as_ref()) {
        lines.resize(rows + 2, Line::default());
        lines.extend(details::lines(&mut Details::new(shown.tables.clone(), line), width));
        if lines.len() > height {
            lines.truncate(height - 1);
            lines.push(Line::from("Enter shows the rest").dim());
        }
    }
    lines
}
