//! What the user's terminal can show. The view is drawn in full, and then reduced to that.

use std::env::var_os;

use ratatui::buffer::Buffer;
use ratatui::style::Color;

/// Whether the terminal shows colours, and characters beyond ASCII.
#[derive(Clone, Copy)]
pub struct TerminalSupport {
    pub colour: bool,
    pub unicode: bool,
}

impl TerminalSupport {
    pub fn from_environment() -> Self {
        let set = |name| var_os(name).filter(|value| !value.is_empty());
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set).unwrap_or_default();
        let locale = locale.to_string_lossy().to_lowercase();
        Self {
            colour: set("NO_COLOR").is_none(),
            unicode: locale.replace('-', "").contains("utf8"),
        }
    }

    pub fn fit(self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            if !self.colour {
                cell.set_fg(Color::Reset).set_bg(Color::Reset);
            }
            if !self.unicode && !cell.symbol().is_ascii() {
                cell.set_char(in_ascii(cell.symbol()));
            }
        }
    }
}

fn in_ascii(symbol: &str) -> char {
    match symbol {
        "─" => '-',
        "·" | "▏" => '|',
        "…" => '~',
        "↑" | "▲" => '^',
        "↓" | "▼" => 'v',
        "←" => '<',
        "→" => '>',
        "▁" => '_',
        "▂" | "▃" => '.',
        "▄" | "▅" => ':',
        "▆" | "▇" => '|',
        "█" => '#',
        _ => '?',
    }
}
