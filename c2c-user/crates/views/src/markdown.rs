//! A report for a pull request or a job's summary, in GitHub's Markdown.

use std::io::{self, Write};

use c2c_model::sentence;
use c2c_report::{Edit, Finding, Line, Report};
use itertools::Itertools;

use crate::display::PAGE;
use crate::names::{cut_end, cut_middle, shorten};
use crate::prose::{Piece, pieces};
use crate::timeline::History;
use crate::{Display, edits, excerpts, picture, words};

/// These keep it within the 65,536 characters of a comment.
const MAX_ROWS: usize = 20;
const MAX_SECTIONS: usize = 5;
const LONGEST_SENTENCE: usize = 1500;
const LONGEST_NAME: usize = 80;

pub fn write(report: &Report, display: &Display, out: &mut dyn Write) -> io::Result<()> {
    let target = code(&cut_middle(&report.target, LONGEST_NAME));
    writeln!(out, "## Cache-line contention in {target}\n")?;
    words::caveat(report).iter().try_for_each(|text| writeln!(out, "**{}**\n", prose(text)))?;
    if !report.findings.is_empty() {
        writeln!(out, "| | Verdict | Cost | Data | Busiest write |\n|--:|---|---|---|---|")?;
        for (index, finding) in report.findings.iter().enumerate().take(MAX_ROWS) {
            let (figure, meaning) = words::cost(report, finding);
            let accesses = words::worst_line(report, index).into_iter().flat_map(|it| &it.accesses);
            let busiest = accesses.max_by_key(|it| (it.writes(), it.samples, it.watch_hits));
            let frame = busiest.and_then(|it| it.frame());
            let names = frame.into_iter().flat_map(|it| [Some(it.function()), it.source]).flatten();
            let place = names.map(|it| code(&shorten(&it, LONGEST_NAME))).join(" ");
            let cost = format!("**{figure}** {}", prose(&meaning));
            let object = code(&shorten(&words::subject(finding), LONGEST_NAME));
            row(&[(index + 1).to_string(), finding.verdict.to_string(), cost, object, place], out)?;
        }
        writeln!(out)?;
    }
    for (index, finding) in report.findings.iter().enumerate().take(MAX_SECTIONS) {
        section(report, index, finding, display, out)?;
    }
    if let Some(more @ 1..) = report.findings.len().checked_sub(MAX_SECTIONS) {
        let formats = "`--format html` and `--format json`";
        writeln!(out, "The details of {more} smaller findings are in {formats}.\n")?;
    }
    writeln!(out, "<details><summary>About this run</summary>\n")?;
    for (name, text) in words::overview(report) {
        writeln!(out, "- {name}: {}", code(&cut_end(&text, LONGEST_SENTENCE)))?;
    }
    for note in words::notes(report).iter().take(MAX_ROWS) {
        writeln!(out, "- Note: {}", prose(note))?;
    }
    writeln!(out, "\n</details>")
}

fn section(
    report: &Report,
    index: usize,
    finding: &Finding,
    display: &Display,
    out: &mut dyn Write,
) -> io::Result<()> {
    let line = words::worst_line(report, index);
    let object = code(&shorten(&words::subject(finding), LONGEST_NAME));
    writeln!(out, "### {}. {} in {object}\n", index + 1, sentence(&finding.verdict.to_string()))?;
    writeln!(out, "{}.\n", prose(&sentence(&words::headline(report, finding, line))))?;
    for (cure, number) in words::cures(finding).iter().zip(0..) {
        let label = if number == 0 { "**What to do.** " } else { "" };
        writeln!(out, "{label}{}\n", prose(&cure.text))?;
        cure.edits.iter().try_for_each(|it| edit(it, line, out))?;
    }
    writeln!(out, "<details><summary>The cache line, its source, and the evidence</summary>\n")?;
    if let Some(line) = line {
        fence("text", words::uses(line, report.line_bytes, PAGE), out)?;
        fence("text", picture::draw(line, report.line_bytes), out)?;
        let source = excerpts::text(&excerpts::excerpts(report, line, display), PAGE);
        fence("text", source.into_iter().map(|(_, row)| row), out)?;
        line.unnamed.iter().try_for_each(|why| writeln!(out, "Unnamed: {}\n", prose(why)))?;
    }
    writeln!(out, "{}\n", prose(&words::evidence(report, finding)))?;
    if let Some(history) = History::of(report, finding) {
        writeln!(out, "{}\n", prose(&history.words()))?;
        fence("text", [history.chart(PAGE)], out)?;
    }
    writeln!(out, "</details>\n")
}

fn edit(edit: &Edit, line: Option<&Line>, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}:\n", prose(&edits::title(edit)))?;
    let rows = edits::both(edit, line.and_then(|line| line.language), PAGE);
    fence("diff", rows.into_iter().map(|(_, row)| cut_end(&row, 2 * PAGE)), out)
}

/// Renders a sentence. Whatever could act as Markdown, as HTML or as a mention ends up in a span of
/// code.
pub(crate) fn prose(text: &str) -> String {
    let (text, mut result, mut spans) =
        (cut_end(text, LONGEST_SENTENCE), String::new(), String::new());
    // Two spans of code that touch would read as one with a longer fence.
    for piece in pieces(&text).into_iter().chain([Piece::Words(" ")]) {
        match piece {
            Piece::Code(name) => spans += name,
            Piece::Words("") => {}
            Piece::Words(words) => result += &(code(&std::mem::take(&mut spans)) + words),
        }
    }
    result.trim().into()
}

pub(crate) fn code(text: &str) -> String {
    match (text.is_empty(), backticks(text, 1)) {
        (true, _) => String::new(),
        (_, fence) if fence.len() > 1 => format!("{fence} {text} {fence}"),
        _ => format!("`{text}`"),
    }
}

/// Writes one row of a table. A bar would end a cell even in a span of code, so it is replaced.
pub(crate) fn row(cells: &[String], out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "| {} |", cells.iter().map(|cell| cell.replace('|', "¦")).join(" | "))
}

fn fence(
    language: &str,
    rows: impl IntoIterator<Item = String>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let text = Vec::from_iter(rows).join("\n");
    let fence = backticks(&text, 3);
    if text.is_empty() { Ok(()) } else { writeln!(out, "{fence}{language}\n{text}\n{fence}\n") }
}

/// Returns a longer run of backticks than any in the text.
fn backticks(text: &str, least: usize) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}
