//! One finding: what it is, what to do, and then the evidence.

use c2c_model::{Verdict, sentence};
use c2c_report::{Finding, Line, Report};
use maud::{Markup, html};

use super::markup::{LONGEST_NAME, badge, percent, prose};
use super::{cure, flame, picture};
use crate::excerpts::{self, IS_NEWER, SourceRow};
use crate::names::shorten;
use crate::row_style::RowStyle;
use crate::timeline::{History, clock};
use crate::{Display, listing, words};

/// The evidence of later findings is folded away.
const MAX_OPEN: usize = 3;

pub fn section(report: &Report, index: usize, finding: &Finding, display: &Display) -> Markup {
    let line = words::worst_line(report, index);
    html! {
        section.card id={ "finding-" (index + 1) } {
            h2 {
                span.rank { (index + 1) }
                code { (shorten(&words::subject(finding), LONGEST_NAME)) } (badge(finding.verdict))
            }
            p.headline { (prose(&sentence(&words::headline(report, finding, line)))) "." }
            p.muted { (meaning(finding.verdict)) }
            @if let Some(line) = line {
                h3 {
                    @if finding.line_count > 1 { "Its worst cache line" } @else { "The cache line" }
                }
                (picture::draw(report, line))
                @if let Some(why) = &line.unnamed {
                    p.muted { "Some of it has no name: " (prose(why)) "." }
                }
            }
            h3 { "What to do" }
            @for it in words::cures(finding) { (cure::draw(report, finding, &it)) }
            details open[index < MAX_OPEN] {
                summary { "The evidence" }
                p { (prose(words::evidence(report, finding).trim_start_matches("Evidence: "))) }
                @if let Some(line) = line {
                    (uses(report, line))
                    (source(report, line, display))
                }
                (flame::draw(report, index, display))
                @if let Some(history) = History::of(report, finding) { (timeline(&history)) }
                (instructions(finding, display))
            }
        }
    }
}

fn meaning(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::FalseSharing => {
            "The threads use different bytes, which happen to lie in one cache line. Moving them \
             apart ends the waiting."
        }
        Verdict::Mixed => {
            "The threads use some of the same bytes, and others that only lie beside them. Moving \
             those apart ends part of the waiting."
        }
        Verdict::TrueSharing => {
            "The threads use the same bytes, so the line has to move whatever its layout. Only \
             sharing less helps."
        }
        Verdict::Unconfirmed => {
            "Several threads were seen at this line, but not often enough to say whether they took \
             it from each other."
        }
    }
}

fn uses(report: &Report, line: &Line) -> Markup {
    let (rows, hidden) = words::cells(line, report.line_bytes);
    html! {
        h3 { "Who uses it" }
        table.uses {
            thead {
                tr {
                    @for title in ["Bytes", "Field", "Use", "Function", "Source"] {
                        th scope="col" { (title) }
                    }
                }
            }
            tbody { @for [bytes, field, users, function, source] in &rows {
                tr {
                    td { (bytes) }
                    td { code { (field) } }
                    td { (users) }
                    td { code title=(function) { (shorten(function, LONGEST_NAME)) } }
                    td { code { (source) } }
                }
            } }
        }
        @if hidden > 0 { p.muted { (hidden) " lesser uses are left out." } }
    }
}

fn source(report: &Report, line: &Line, display: &Display) -> Markup {
    let excerpts = excerpts::excerpts(report, line, display);
    let why_none = excerpts::why_none(line, display).filter(|_| excerpts.is_empty());
    html! {
        @if !excerpts.is_empty() || why_none.is_some() { h3 { "Source" } }
        @if let Some(why) = why_none { p.muted { (prose(&why)) } }
        @for of_file in excerpts.chunk_by(|a, b| a.path == b.path) {
            figure.panel {
                figcaption {
                    code { (of_file[0].path) } @if of_file[0].is_newer { " " strong { (IS_NEWER) } }
                }
                div.scroll tabindex="0" { table.source { @for excerpt in of_file { tbody {
                    @for SourceRow { number, text, mark } in &excerpt.rows {
                        tr.marked[mark.is_some()] {
                            td.number { (number) }
                            td.mark {
                                @if let Some(mark) = mark {
                                    (if mark.writes { "writes" } else { "reads" })
                                }
                            }
                            td.text { (text) }
                            td.remark {
                                @if let Some(mark) = mark { (words::count(mark.samples, "sample")) }
                            }
                        }
                    }
                } } } }
            }
        }
    }
}

fn timeline(history: &History) -> Markup {
    html! {
        h3 { "When" }
        p { (history.words()) }
        figure.timeline role="img" aria-label=(history.words()) {
            div.peak { (history.amount(history.peak)) }
            div.bars { @for (start, end, cost) in &history.steps {
                div style={ "flex-grow:" ((end - start).max(0.0)) }
                    title={ (clock(*start)) " to " (clock(*end)) ": " (history.amount(*cost)) } {
                    div style={ "height:" (percent(cost / history.peak)) } {}
                }
            } }
            div.axis { @for part in [0.0, 0.5, 1.0] { span { (clock(part * history.end())) } } }
        }
    }
}

fn instructions(finding: &Finding, display: &Display) -> Markup {
    html! {
        @if !finding.listings.is_empty() {
            details {
                summary { "Instructions" }
                p.muted { (listing::key(finding)) }
                @for function in &finding.listings {
                    figure.panel {
                        figcaption { code { (listing::title(function)) } }
                        @let rows = listing::text(function, !display.no_source);
                        pre.scroll tabindex="0" { @for (style, row) in rows {
                            @match style {
                                RowStyle::Marked => mark { (row) },
                                RowStyle::Plain => (row),
                                _ => span.muted { (row) },
                            }
                            "\n"
                        } }
                    }
                }
            }
        }
    }
}
