//! The findings in plain words, which open the text report.

use std::io::{self, Write};

use c2c_report::{Finding, Report};

use super::{caveat, cures, evidence, headline, notes, overview, uses, worst_line, wrapped};
use crate::display::PAGE;
use crate::timeline::History;
use crate::{Display, edits, excerpts, picture};

const MAX_FINDINGS: usize = 10;
/// Pictures and source take room, so only the worst findings get them.
const MAX_PICTURES: usize = 3;
const MARGIN: &str = "     ";

pub fn write(report: &Report, display: &Display, out: &mut dyn Write) -> io::Result<()> {
    let mut page = Page { out, width: display.width() };
    for (name, text) in overview(report) {
        page.paragraph(&format!("{:9}", format!("{name}:")), &text)?;
    }
    page.blank()?;
    if let Some(text) = caveat(report) {
        page.paragraph("", &text)?;
        page.blank()?;
    }
    for (index, finding) in report.findings.iter().enumerate().take(MAX_FINDINGS) {
        page.finding(report, index, finding, display)?;
    }
    if let Some(more @ 1..) = report.findings.len().checked_sub(MAX_FINDINGS) {
        writeln!(page.out, "{more} smaller findings are in the tables below, and in --json.\n")?;
    }
    let notes = notes(report);
    notes.iter().try_for_each(|note| page.paragraph("Note: ", note))?;
    if notes.is_empty() { Ok(()) } else { page.blank() }
}

struct Page<'a> {
    out: &'a mut dyn Write,
    width: usize,
}

impl Page<'_> {
    fn finding(
        &mut self,
        report: &Report,
        index: usize,
        finding: &Finding,
        display: &Display,
    ) -> io::Result<()> {
        let (line, width) = (worst_line(report, index), self.width - MARGIN.len());
        let room = if display.full_symbols { usize::from(u16::MAX) } else { width };
        self.paragraph(&format!("{}. ", index + 1), &headline(report, finding, line))?;
        self.block(line.iter().flat_map(|line| uses(line, report.line_bytes, room)))?;
        if let Some(line) = line.filter(|_| index < MAX_PICTURES) {
            self.block(picture::draw(line, report.line_bytes))?;
            let source = excerpts::text(&excerpts::excerpts(report, line, display), width);
            self.block(source.into_iter().map(|(_, row)| row))?;
        }
        self.paragraph("   ", &evidence(report, finding))?;
        if let Some(history) = History::of(report, finding) {
            self.paragraph("   ", &format!("When: {}", history.words()))?;
            writeln!(self.out, "{MARGIN}{}", history.chart(width))?;
        }
        line.iter().flat_map(|it| &it.unnamed).try_for_each(|why| self.paragraph("   ", why))?;
        self.blank()?;
        for cure in cures(finding) {
            self.paragraph("   ", &cure.text)?;
            for edit in &cure.edits {
                self.blank()?;
                self.paragraph(MARGIN, &edits::title(edit))?;
                let rows = edits::both(edit, line.and_then(|line| line.language), room);
                rows.iter().try_for_each(|(_, row)| writeln!(self.out, "{MARGIN}{row}"))?;
            }
            self.blank()?;
        }
        Ok(())
    }

    fn block(&mut self, rows: impl IntoIterator<Item = String>) -> io::Result<()> {
        let rows = Vec::from_iter(rows);
        rows.iter().try_for_each(|row| writeln!(self.out, "{MARGIN}{row}"))?;
        if rows.is_empty() { Ok(()) } else { self.blank() }
    }

    fn paragraph(&mut self, prefix: &str, text: &str) -> io::Result<()> {
        writeln!(self.out, "{}", wrapped(prefix, text, self.width.min(PAGE)).join("\n"))
    }

    fn blank(&mut self) -> io::Result<()> {
        writeln!(self.out)
    }
}
