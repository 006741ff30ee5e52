//! Lays columns out as aligned text, under perf's style of header.

use std::fmt::Write as _;
use std::io::{self, Write};

use c2c_model::map_in_parallel;
use itertools::Itertools;

use crate::Tables;
use crate::columns::{Column, Value};
use crate::names::aligned;

const GAP: &str = "  ";
const NARROWEST_TEXT: usize = 13;
/// No column is wider than this, which bounds the padding whatever the length of a name.
const WIDEST_TEXT: usize = 200;

/// The columns of one table, each with its width.
pub struct Grid<'a, Row: 'static> {
    tables: &'a Tables,
    columns: Vec<(&'static Column<Row>, usize)>,
    /// The title of a first column that rows leave blank.
    margin: &'static str,
}

impl<'a, Row: Sync> Grid<'a, Row> {
    pub fn new(
        tables: &'a Tables,
        columns: Vec<&'static Column<Row>>,
        rows: impl Iterator<Item = &'a Row>,
        margin: &'static str,
    ) -> Self {
        let fits_page = !tables.has_hardware() && !tables.display.full_symbols;
        let rows = Vec::from_iter(rows);
        let widest = |column: &&Column<Row>| {
            let widths = rows.iter().map(|row| (column.value)(tables, row).width());
            widths.max().unwrap_or(0).clamp(column.title.len(), WIDEST_TEXT)
        };
        let widest = map_in_parallel(&columns, rows.len(), widest);
        let width = |(column, &widest): (&'static Column<Row>, &usize)| match column.is_text {
            true if fits_page || tables.display.full_symbols => (column, widest),
            true => (column, widest.min(column.width.into())),
            false if column.group.is_empty() => (column, widest),
            false => (column, widest.max(column.width.min(9).into())),
        };
        let columns = columns.into_iter().zip(&widest).map(width).collect();
        let mut grid = Self { tables, columns, margin };
        match fits_page {
            true => grid.narrow_to_page(),
            false => grid.widen_to_page(&widest),
        }
        grid
    }

    fn width(&self) -> usize {
        self.margin.len() + self.columns.iter().map(|(_, width)| GAP.len() + width).sum::<usize>()
    }

    /// Widens columns of cut text. perf's columns seldom leave any room for that, but a wide
    /// terminal may.
    fn widen_to_page(&mut self, widest: &[usize]) {
        for _ in self.width()..self.tables.display.width() {
            let widths = self.columns.iter_mut().map(|(_, width)| width).zip(widest);
            if let Some((has, _)) = widths.filter(|(has, wants)| **has < **wants).min() {
                *has += 1;
            }
        }
    }

    fn narrow_to_page(&mut self) {
        for _ in self.tables.display.width()..self.width() {
            let texts = self.columns.iter_mut().filter(|(column, _)| column.is_text);
            match texts.map(|(_, width)| width).max() {
                Some(width) if *width > NARROWEST_TEXT => *width -= 1,
                _ => break,
            }
        }
    }

    pub fn write_header(&self, out: &mut dyn Write) -> io::Result<()> {
        let blank = " ".repeat(self.margin.len());
        writeln!(out, "#")?;
        if self.tables.has_hardware() {
            let groups = self.columns.chunk_by(|a, b| a.0.group == b.0.group).map(|columns| {
                let width = columns.iter().map(|c| c.1 + GAP.len()).sum::<usize>() - GAP.len();
                match columns {
                    [(first, _), _, ..] if !first.group.is_empty() => {
                        format!("{:-^width$}", format!(" {} ", first.group))
                    }
                    _ => format!("{:>width$}", columns.first().map_or("", |c| c.0.group)),
                }
            });
            write_line("# ", &blank, groups, out)?;
        }
        let titles = self.columns.iter().map(|(it, width)| aligned(it.title, *width, it.is_text));
        write_line("# ", self.margin, titles, out)?;
        let dotted = if blank.is_empty() { "" } else { ".....  " };
        write_line("# ", dotted, self.columns.iter().map(|(_, width)| ".".repeat(*width)), out)?;
        writeln!(out, "#")
    }

    pub fn write_row(&self, row: &Row, out: &mut dyn Write) -> io::Result<()> {
        let mut line = " ".repeat(self.margin.len());
        for &(column, width) in &self.columns {
            line += GAP;
            match (column.value)(self.tables, row) {
                Value::Text(text) => {
                    line += &aligned(&self.tables.display.fit(&text, width), width, column.is_text)
                }
                value if column.is_text => {
                    write!(line, "{value:width$}").map_err(io::Error::other)?
                }
                value => write!(line, "{value:>width$}").map_err(io::Error::other)?,
            }
        }
        writeln!(out, "{}", line.trim_end())
    }
}

fn write_line(
    mark: &str,
    margin: &str,
    mut cells: impl Iterator<Item = String>,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "{mark}{margin}{}", cells.join(GAP).trim_end())
}

/// Writes the title of a section between two rules.
pub fn section(title: &str, out: &mut dyn Write) -> io::Result<()> {
    let rule = "=".repeat(49);
    writeln!(out, "\n{rule}\n{}\n{rule}", format!("{title:^49}").trim_end())
}
