//! The sections of `perf c2c report --stdio`, as text.

mod grid;
mod summary;

use std::io::{self, Write};

use c2c_model::map_in_parallel;
use grid::{Grid, PAGE};

use super::accesses::heading_counts;
use super::columns::shorten;
use super::{CallStack, LineRow, Report};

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
    let rule = "-".repeat(70);
    let text = |line: &LineRow| {
        let mut text = if line.index > 0 { b"\n".to_vec() } else { Vec::new() };
        writeln!(text, "  {rule}\n{}\n  {rule}", heading(report, line))?;
        for row in &line.accesses {
            grid.write_row(row, &mut text)?;
            row.stacks.iter().try_for_each(|stack| write_stack(report, stack, &mut text))?;
        }
        io::Result::Ok(text)
    };
    let rows = report.lines.iter().map(|line| line.accesses.len()).sum();
    map_in_parallel(&report.lines, rows, text)
        .into_iter()
        .try_for_each(|text| out.write_all(&text?))
}

fn heading(report: &Report, line: &LineRow) -> String {
    let mut words = vec![format!("{:7}", line.index)];
    if report.has_hardware() {
        words.extend(heading_counts(report.rank, &line.totals.counters).map(|n| format!("{n:7}")));
    }
    words.push(line.address.to_string());
    words.extend(line.verdict.map(|verdict| verdict.to_string()));
    words.extend(line.time_percent.map(|percent| format!("{percent:.1}%")));
    words.extend(line.object.as_deref().map(|object| fit(report, object, PAGE / 2)));
    words.join("  ")
}

fn write_stack(report: &Report, stack: &CallStack, out: &mut dyn Write) -> io::Result<()> {
    let mut frames: Vec<_> = stack.frames.iter().collect();
    let mut link = "from";
    if report.display.callers.outermost_first {
        frames.reverse();
        link = "via";
    }
    for (depth, frame) in frames.into_iter().enumerate() {
        let mut name = frame.function().to_string();
        if let Some(source) = frame.source.as_ref().filter(|_| !report.display.no_source) {
            name = format!("{name}  {source}");
        }
        let share =
            if depth == 0 { format!("{:.1}% {link}", stack.percent) } else { String::new() };
        writeln!(out, "{share:>24} {}", fit(report, &name, PAGE - 25))?;
    }
    Ok(())
}

fn fit(report: &Report, text: &str, width: usize) -> String {
    if report.display.full_symbols { text.into() } else { shorten(text, width) }
}

#[cfg(test)]
mod tests;
