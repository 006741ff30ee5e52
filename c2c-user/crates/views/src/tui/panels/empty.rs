//! Why a table is empty: nothing is contended, or nothing can be seen.

use c2c_model::ViewPeriod;
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::prose::{Panel, paragraph};
use crate::tui::app::App;
use crate::tui::update::Shown;

pub fn lines(app: &App, width: usize) -> Panel {
    let Some(Shown { update, tables }) = &app.shown else {
        return vec![Line::default(), Line::from("  Waiting for the first samples…")];
    };
    let report = &update.report;
    let (headline, why) = if !app.filter.is_empty() {
        ("Nothing matches the filter.".bold(), format!("It is \"{}\"; Esc clears it.", app.filter))
    } else if !tables.lines.is_empty() {
        ("Nothing to list here.".bold(), "Press l for the table of lines.".into())
    } else if !report.findings.is_empty() {
        ("The display flags hide every line.".bold(), "Leave out -d, or add --show-all.".into())
    } else if let Some(why) = &report.blind {
        ("Cannot see whether anything is contended.".bold().yellow(), why.to_string())
    } else {
        let samples = report.samples.total;
        let mut why = format!("{samples} samples showed no line that CPUs fought over.");
        if update.live.is_some() && update.span == ViewPeriod::Recent {
            why += " Press t for the whole run.";
        }
        ("Nothing is contended.".bold().green(), why)
    };
    let mut lines = vec![Line::default(), Line::from_iter(["  ".into(), headline])];
    lines.extend(paragraph("  ", &why, width));
    for note in &report.notes {
        lines.push(Line::default());
        lines.extend(paragraph("  Note: ", note, width));
    }
    lines
}
