//! The pieces of text that panels are made of.

use ratatui::style::Stylize;
use ratatui::text::Line;

use crate::words::wrapped;

/// Prose is hard to read any wider.
const WIDEST_PROSE: usize = 110;

/// The rows of text that make up a panel.
pub type Panel = Vec<Line<'static>>;

/// Wraps a text, and indents its later lines by the width of `lead`.
pub fn paragraph(lead: &str, text: &str, width: usize) -> Panel {
    wrapped(lead, text, width.min(WIDEST_PROSE)).into_iter().map(Line::from).collect()
}

/// Draws a title in a rule across the screen.
pub fn rule(title: &str, width: usize) -> Line<'static> {
    let rest = "─".repeat(width.saturating_sub(textwrap::core::display_width(title) + 3));
    Line::from_iter(["─ ".dim(), title.to_owned().bold(), " ".into(), rest.dim()])
}
