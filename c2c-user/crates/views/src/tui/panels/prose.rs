//! The pieces of text that panels are made of.

use ratatui::style::Stylize;
use ratatui::text::Line;

/// Prose is hard to read any wider.
const WIDEST_PROSE: usize = 110;

pub type Lines = Vec<Line<'static>>;

/// Wrapped, with later lines indented as far as `lead` is wide.
pub fn paragraph(lead: &str, text: &str, width: usize) -> Lines {
    let indent = " ".repeat(textwrap::core::display_width(lead));
    let options = textwrap::Options::new(width.min(WIDEST_PROSE))
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let wrapped = textwrap::wrap(text, options.initial_indent(lead).subsequent_indent(&indent));
    wrapped.into_iter().map(|line| Line::from(line.into_owned())).collect()
}

/// A title in a rule across the screen.
pub fn rule(title: &str, width: usize) -> Line<'static> {
    let rest = "─".repeat(width.saturating_sub(textwrap::core::display_width(title) + 3));
    Line::from_iter(["─ ".dim(), title.to_owned().bold(), " ".into(), rest.dim()])
}
