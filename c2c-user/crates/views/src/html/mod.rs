//! One HTML file for a colleague to read. It has no script, and its policy forbids any request.

mod cure;
mod finding;
mod flame;
mod markup;
mod picture;

use std::io::{self, Write};

use c2c_report::{Finding, Report};
use markup::{LONGEST_NAME, badge, class, percent, prose};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::names::{cut_middle, shorten};
use crate::{Display, words};

const STYLE: &str = include_str!("style.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";
const MAX_LISTED: usize = 100;
const MAX_SECTIONS: usize = 20;

const TERMS: [(&str, &str); 7] = [
    (
        "Cache line",
        "The block of memory, usually 64 bytes, that a CPU fetches and owns as a whole.",
    ),
    (
        "Transfer",
        "A line's move from one CPU's cache to another's. A write takes the line from every other \
         CPU, and each has to wait for it again.",
    ),
    (
        "Waste",
        "The estimated share of CPU time spent waiting for transfers. It is given with the range \
         that is expected to hold the truth.",
    ),
    (
        "Sample",
        "One look at what a CPU is doing. Each of the timer's stands for the time since the one \
         before.",
    ),
    (
        "Watchpoint window",
        "A millisecond in which the CPUs report each access to a line, as a hit. Windows show who \
         uses which bytes, and in what order.",
    ),
    ("HITM", "A hardware sample of a load that found its line modified in another core's cache."),
    ("Padding", "Unused bytes, or an alignment, that put data on a cache line of its own."),
];

pub fn write(report: &Report, display: &Display, out: &mut dyn Write) -> io::Result<()> {
    let target = cut_middle(&report.target, LONGEST_NAME);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                // Without an icon, a browser asks for one.
                link rel="icon" href="data:,";
                title { "Cache-line contention in " (target) }
                style { (PreEscaped(STYLE)) }
            }
            body { main {
                header {
                    p.eyebrow { "c2c-live report" }
                    h1 { "Cache-line contention in " code { (target) } }
                    p.lead {
                        "CPUs share memory in blocks called cache lines. When one CPU writes a line, \
                         the others lose it and must wait to get it back. This report lists the \
                         lines that CPUs fought over, what that cost, and what to change."
                    }
                    @if let Some(caveat) = words::caveat(report) {
                        p.banner.warning[report.blind.is_some()] role="status" {
                            (prose(&caveat))
                        }
                    }
                }
                @if !report.findings.is_empty() { (summary(report)) }
                @for (index, it) in report.findings.iter().enumerate().take(MAX_SECTIONS) {
                    (finding::section(report, index, it, display))
                }
                (about(report))
            } }
        }
    };
    writeln!(out, "{}", page.into_string())
}

fn summary(report: &Report) -> Markup {
    let size = |it: &Finding| it.cost_percent().unwrap_or(it.evidence.transfers as f64);
    let largest = report.findings.iter().map(size).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        nav.card aria-labelledby="findings" {
            h2 #findings { "Findings, worst first" }
            ol.ranking {
                @for (finding, number) in report.findings.iter().zip(1..=MAX_LISTED) {
                    @let (figure, meaning) = words::cost(report, finding);
                    @let name = html! {
                        code { (shorten(&words::subject(finding), LONGEST_NAME)) }
                    };
                    li {
                        span.rank { (number) }
                        span.name {
                            @if number <= MAX_SECTIONS {
                                a href={ "#finding-" (number) } { (name) }
                            } @else { (name) }
                        }
                        (badge(finding.verdict))
                        span.meter aria-hidden="true" {
                            span class=(class(finding.verdict))
                                style={ "width:" (percent(size(finding) / largest)) } {}
                        }
                        span.cost { strong { (figure) } " " (prose(&meaning)) }
                    }
                }
            }
            @if report.findings.len() > MAX_SECTIONS {
                p.muted {
                    "The " (MAX_SECTIONS) " worst of " (report.findings.len())
                    " findings are explained below. " code { "--format json" } " has them all."
                }
            }
        }
    }
}

fn about(report: &Report) -> Markup {
    html! {
        section.card {
            h2 { "About this run" }
            dl {
                @for (name, text) in words::overview(report) { dt { (name) } dd { (text) } }
                @if let Some(version) = &report.tool_version {
                    dt { "Made by" } dd { "c2c-live " (version) }
                }
                @for note in words::notes(report) { dt { "Note" } dd { (prose(note)) } }
            }
            h3 { "Terms" }
            dl { @for (term, meaning) in TERMS { dt { (term) } dd { (meaning) } } }
        }
    }
}
