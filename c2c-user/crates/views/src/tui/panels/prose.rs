//! The pieces of text that panels are made of.

use ratatui::style::Stylize;
use ratatui::text::Line;

use crate::words::wrapped;

/// Prose is hard to read any wider.
const WIDEST_PROSE: usize = 110;

pub type Lines = Vec<Line<'static>>;

/// Wrapped, with later lines indented as far as `lead` is wide.
pub fn paragraph(lead: &str, text: &str, width: usize) -> Lines {
    wrapped(lead, text, width.min(WIDEST_PROSE)).into_iter().map(Line::from).collect()
}

/// A title in a rule across the screen.
pub fn rule(title: &str, width: usize) -> Line<'static> {
    let rest = "─".repeat(width.saturating_sub(textwrap::core::display_width(title) + 3));
    Line::from_iter(["─ ".dim(), title.to_owned().bold(), " ".into(), rest.dim()])
}
