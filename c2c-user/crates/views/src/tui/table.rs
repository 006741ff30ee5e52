//! A table's contents, and how as much of it as possible is fitted into a width.

use c2c_model::{Address, Pid, Text, Verdict};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use textwrap::core::display_width;

use super::trends::TrendId;
use crate::columns::{Column, Value};
use crate::names::{aligned, shorten};
use crate::{LineRow, Tables};

const GAP: usize = 2;
/// Text is cut down to this to make room for another column.
const NARROWEST_TEXT: usize = 16;

/// The headings and the cells of one table.
#[derive(Default)]
pub struct TableData {
    /// The most useful columns come first, since the last may not fit.
    pub headings: Vec<Heading>,
    pub rows: Vec<TableRow>,
}

/// A column's title, and its text in the help.
pub struct Heading {
    pub title: String,
    pub is_text: bool,
    pub help: &'static str,
}

/// One row of a table in the live view.
pub struct TableRow {
    pub id: RowId,
    pub cells: Vec<Value>,
    pub verdict: Option<Verdict>,
    /// The place in [`Tables::lines`] of the line that the row opens.
    pub line: Option<usize>,
}

/// What a row stands for, from one update to the next.
#[derive(Clone, Debug, PartialEq)]
pub enum RowId {
    Finding(TrendId),
    Line(Address, Option<Pid>),
    /// This has a reader, then perhaps one of its writers, and then perhaps one of their lines.
    Function(Text, Option<Text>, Option<Address>),
}

impl RowId {
    pub fn of_line(line: &LineRow) -> Self {
        Self::Line(line.address, line.totals.threads.iter().min().and_then(|(pid, _)| *pid))
    }
}

impl Heading {
    pub fn number(title: &str, help: &'static str) -> Self {
        Self { title: title.into(), is_text: false, help }
    }

    pub fn text(title: &str, help: &'static str) -> Self {
        Self { is_text: true, ..Self::number(title, help) }
    }

    pub fn of<Row>(column: &Column<Row>) -> Self {
        let title = match column.group {
            "" | "Cacheline" | "Data address" => column.title.into(),
            group => format!("{group} {}", column.title),
        };
        Self { title, is_text: column.is_text, help: column.help }
    }
}

/// Moves the columns with these titles to the front, in this order.
pub fn to_front<Row>(
    titles: &[&str],
    mut columns: Vec<&'static Column<Row>>,
) -> Vec<&'static Column<Row>> {
    columns.sort_by_cached_key(|column| {
        let title = Heading::of(column).title;
        titles.iter().position(|favoured| *favoured == title).unwrap_or(usize::MAX)
    });
    columns
}

pub fn cells<Row>(tables: &Tables, columns: &[&Column<Row>], row: &Row) -> Vec<Value> {
    columns.iter().map(|column| (column.value)(tables, row)).collect()
}

/// The columns that fit on the screen, each with its index and its width.
pub struct ColumnWidths<'a> {
    headings: &'a [Heading],
    widths: Vec<(usize, usize)>,
}

impl<'a> ColumnWidths<'a> {
    /// Fits in as many columns as it can, starting at `first`. With `whole`, text is cut only by
    /// the edge of the screen.
    pub fn new<'c>(
        headings: &'a [Heading],
        rows: impl Iterator<Item = &'c [Value]> + Clone,
        (first, whole): (usize, bool),
        width: usize,
    ) -> Self {
        // Two are for the cursor's mark, and one for the sign that more columns follow.
        let mut room = width.saturating_sub(3) + GAP;
        let (mut widths, mut wanted) = (Vec::new(), Vec::new());
        for (index, heading) in headings.iter().enumerate().skip(first) {
            let cells = rows.clone().filter_map(|cells| cells.get(index));
            let widest = cells.map(|cell| display_width(&cell.to_string())).max().unwrap_or(0);
            let title = display_width(&heading.title);
            let least = if heading.is_text && !whole { widest.min(NARROWEST_TEXT) } else { widest };
            let least = least.max(title).min(width.saturating_sub(3));
            let Some(left) = room.checked_sub(least + GAP) else { break };
            room = left;
            widths.push((index, least));
            wanted.push(widest);
        }
        for _ in 0..room {
            let cut = widths.iter_mut().zip(&wanted).filter(|((_, has), wants)| has < wants);
            if let Some(narrowest) = cut.map(|((_, has), _)| has).min() {
                *narrowest += 1;
            }
        }
        Self { headings, widths }
    }

    pub fn shows_last(&self) -> bool {
        self.widths.last().is_none_or(|(index, _)| index + 1 == self.headings.len())
    }

    pub fn shows(&self, column: usize) -> bool {
        self.widths.iter().any(|(index, _)| *index == column)
    }

    /// Draws the row of titles. `sorted` is the sorted column, and whether it descends.
    pub fn titles(&self, sorted: Option<(usize, bool)>) -> Line<'static> {
        let scrolled = self.widths.first().is_some_and(|(index, _)| *index > 0);
        let mut text = String::from(if scrolled { "< " } else { "  " });
        for &(index, width) in &self.widths {
            let title = self.headings.get(index).map_or("", |heading| &heading.title);
            text += &self.pad(index, title, width);
            text += match sorted {
                Some((column, true)) if column == index => "▼ ",
                Some((column, false)) if column == index => "▲ ",
                _ => "  ",
            };
        }
        if !self.shows_last() {
            text =
                format!("{}>", text.strip_suffix("  ").or(text.strip_suffix(' ')).unwrap_or(&text));
        }
        Line::from(text).bold()
    }

    pub fn row(&self, cells: &[Value], verdict: Option<Verdict>, selected: bool) -> Line<'static> {
        let mut spans = vec![Span::raw(if selected { "> " } else { "  " })];
        for &(index, width) in &self.widths {
            let text = cells.get(index).map(Value::to_string).unwrap_or_default();
            let is_verdict = self.headings.get(index).is_some_and(|h| h.title == "Verdict");
            let style = verdict.filter(|_| is_verdict && !selected).map(verdict_style);
            let text = self.pad(index, &shorten(&text, width), width) + "  ";
            spans.push(Span::styled(text, style.unwrap_or_default()));
        }
        Line::from(spans).style(if selected { Style::new().reversed() } else { Style::new() })
    }

    fn pad(&self, column: usize, text: &str, width: usize) -> String {
        aligned(text, width, self.headings.get(column).is_some_and(|heading| heading.is_text))
    }
}

/// Returns a verdict's colour, which only ever adds to the verdict in words.
fn verdict_style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::FalseSharing => Style::new().red().bold(),
        Verdict::Mixed => Style::new().magenta().bold(),
        Verdict::TrueSharing => Style::new().yellow(),
        Verdict::Unconfirmed => Style::new(),
    }
}
