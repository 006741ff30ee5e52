//! The sections of `perf c2c report --stdio`, as text.

mod callers;
mod grid;
mod summary;

use std::io::{self, Write};

use c2c_model::map_in_parallel;
use callers::ShownCallers;
use grid::{Grid, section};

use super::rows::heading_counts;
use super::{LineRow, Tables};

pub fn write(tables: &Tables, out: &mut dyn Write) -> io::Result<()> {
    if let Some(counters) = &tables.report.hardware {
        summary::write(tables, counters, out)?;
    }
    if tables.display.stats_only {
        return Ok(());
    }
    section("Shared Data Cache Line Table", out)?;
    line_table(tables, out)?;
    section("Shared Cache Line Distribution Pareto", out)?;
    pareto(tables, out)
}

fn line_table(tables: &Tables, out: &mut dyn Write) -> io::Result<()> {
    let grid = Grid::new(tables, tables.line_columns(), tables.lines.iter(), "");
    grid.write_header(out)?;
    tables.lines.iter().try_for_each(|line| grid.write_row(line, out))
}

fn pareto(tables: &Tables, out: &mut dyn Write) -> io::Result<()> {
    let rows = tables.lines.iter().flat_map(|line| &line.accesses);
    let grid = Grid::new(tables, tables.access_columns(), rows, "  Num  ");
    grid.write_header(out)?;
    let (rule, callers) = ("-".repeat(70), ShownCallers::new(tables));
    let text = |line: &LineRow| {
        let mut text = if line.index > 0 { b"\n".to_vec() } else { Vec::new() };
        writeln!(text, "  {rule}\n{}\n  {rule}", heading(tables, line))?;
        for (index, row) in line.accesses.iter().enumerate() {
            grid.write_row(row, &mut text)?;
            callers.write(line, index, &mut text)?;
        }
        io::Result::Ok(text)
    };
    let rows = tables.lines.iter().map(|line| line.accesses.len()).sum();
    for text in map_in_parallel(&tables.lines, rows, text) {
        out.write_all(&text?)?;
    }
    if callers.leaves_some_out {
        writeln!(out, "\nOnly each finding's main callers are shown. --show-all gives the rest.")?;
    }
    Ok(())
}

fn heading(tables: &Tables, line: &LineRow) -> String {
    let mut words = vec![format!("{:7}", line.index)];
    if tables.has_hardware() {
        words.extend(heading_counts(tables.rank, &line.totals.counters).map(|n| format!("{n:7}")));
    }
    words.push(line.address.to_string());
    words.extend(line.verdict.map(|verdict| verdict.to_string()));
    words.extend(line.time_percent.map(|percent| format!("{percent:.1}%")));
    let display = &tables.display;
    words.extend(line.object.as_deref().map(|object| display.fit(object, display.width() / 2)));
    words.join("  ")
}

#[cfg(test)]
mod tests;
