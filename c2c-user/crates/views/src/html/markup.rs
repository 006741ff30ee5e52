//! Small pieces of markup that the parts of the page share.

use c2c_model::{Verdict, sentence};
use maud::{Markup, html};

use crate::prose::{Piece, pieces};

/// A longer title or name is shortened.
pub const LONGEST_NAME: usize = 72;

pub fn badge(verdict: Verdict) -> Markup {
    html! { span.badge.(class(verdict)) { (sentence(&verdict.to_string())) } }
}

pub fn class(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::FalseSharing => "false",
        Verdict::Mixed => "mixed",
        Verdict::TrueSharing => "true",
        Verdict::Unconfirmed => "unconfirmed",
    }
}

/// Renders a sentence whose names are between backticks.
pub fn prose(text: &str) -> Markup {
    html! {
        @for piece in pieces(text) {
            @match piece {
                Piece::Words(words) => (words),
                Piece::Code(name) => code { (name) },
            }
        }
    }
}

/// Spells a fraction as a length in CSS.
pub fn percent(fraction: f64) -> String {
    format!("{:.2}%", 100.0 * fraction)
}
