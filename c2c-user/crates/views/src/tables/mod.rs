//! The sections of `perf c2c report --stdio`, as text.

mod callers;
mod grid;
mod summary;

use std::io::{self, Write};

use c2c_model::map_in_parallel;
use callers::Chosen;
use grid::Grid;

use super::accesses::heading_counts;
use super::names::shorten;
use super::{LineRow, Report};

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    if let Some(counters) = &report.snapshot.hardware {
        summary::write(report, counters, out)?;
    }
    if report.display.stats_only {
        return Ok(());
    }
    section("Shared Data Cache Line Table", out)?;
    line_table(report, out)?;
    section("Shared Cache Line Distribution Pareto", out)?;
    pareto(report, out)
}

fn section(title: &str, out: &mut dyn Write) -> io::Result<()> {
    let rule = "=".repeat(49);
    writeln!(out, "\n{rule}\n{}\n{rule}", format!("{title:^49}").trim_end())
}

fn line_table(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let grid = Grid::new(report, report.line_columns(), report.lines.iter(), "");
    grid.write_header(out)?;
    report.lines.iter().try_for_each(|line| grid.write_row(line, out))
}

fn pareto(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let rows = report.lines.iter().flat_map(|line| &line.accesses);
    let grid = Grid::new(report, report.access_columns(), rows, "  Num  ");
    grid.write_header(out)?;
    let (rule, callers) = ("-".repeat(70), Chosen::new(report));
    let text = |line: &LineRow| {
        let mut text = if line.index > 0 { b"\n".to_vec() } else { Vec::new() };
        writeln!(text, "  {rule}\n{}\n  {rule}", heading(report, line))?;
        for (index, row) in line.accesses.iter().enumerate() {
            grid.write_row(row, &mut text)?;
            callers.write(line, index, &mut text)?;
        }
        io::Result::Ok(text)
    };
    let rows = report.lines.iter().map(|line| line.accesses.len()).sum();
    map_in_parallel(&report.lines, rows, text)
        .into_iter()
        .try_for_each(|text| out.write_all(&text?))?;
    match callers.leaves_some_out {
        true => writeln!(
            out,
            "\nOnly each finding's main callers are shown. --show-all gives the rest."
        ),
        false => Ok(()),
    }
}

fn heading(report: &Report, line: &LineRow) -> String {
    let mut words = vec![format!("{:7}", line.index)];
    if report.has_hardware() {
        words.extend(heading_counts(report.rank, &line.totals.counters).map(|n| format!("{n:7}")));
    }
    words.push(line.address.to_string());
    words.extend(line.verdict.map(|verdict| verdict.to_string()));
    words.extend(line.time_percent.map(|percent| format!("{percent:.1}%")));
    words.extend(
        line.object.as_deref().map(|object| fit(report, object, report.display.width() / 2)),
    );
    words.join("  ")
}

fn fit(report: &Report, text: &str, width: usize) -> String {
    if report.display.full_symbols { text.into() } else { shorten(text, width) }
}

#[cfg(test)]
mod tests;
