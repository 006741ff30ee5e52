//! A cure, with its declarations as they are and as advised.

use c2c_report::{Cure, Draft, Finding, Report};
use maud::{Markup, html};

use super::markup::{LONGEST_NAME, prose};
use crate::{edits, words};

pub fn draw(report: &Report, finding: &Finding, cure: &Cure) -> Markup {
    let scope = report.scope(finding);
    html! {
        div.cure {
            p { (prose(&cure.text)) }
            @if let Some(part) = cure.saves_percent.filter(|_| finding.cures.len() > 1) {
                p.muted {
                    "Aimed at about " (words::percent(scope.share(part)))
                    " of " (prose(&words::whose_time(scope))) "."
                }
            }
        }
        @for edit in &cure.edits {
            p.muted { (prose(&edits::title(edit))) }
            @let drafts = [&edit.before, &edit.after];
            div.pair {
                @for (caption, own) in edits::captions(edit).iter().zip(drafts) {
                    figure.panel {
                        figcaption { (caption) } div.scroll tabindex="0" { (draft(own)) }
                    }
                }
            }
        }
    }
}

fn draft(draft: &Draft) -> Markup {
    let has_offsets = draft.rows.iter().any(|row| row.offset.is_some());
    html! {
        table.layout {
            @if has_offsets {
                thead { tr { th {} th {} th scope="col" { "offset" } th scope="col" { "bytes" } } }
            }
            tbody { @for (new_line, row) in edits::rows(draft) {
                @if let Some(number) = new_line {
                    tr.boundary { td colspan="4" { "cache line " (number) } }
                }
                tr.changed[row.change.is_some()] {
                    td.mark { @if row.change.is_some() { "+" } }
                    td {
                        div.text { (row.text) }
                        @for users in edits::users(row, LONGEST_NAME) { div.users { (users) } }
                    }
                    @for number in [row.offset, row.bytes] {
                        td.number { @if let Some(it) = number { (it) } }
                    }
                }
            } }
        }
    }
}
