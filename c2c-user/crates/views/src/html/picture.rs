//! A cache line, drawn by thread and by byte.

use c2c_model::{PlacedField, Tid};
use c2c_report::{Line, Report};
use maud::{Markup, html};

use crate::picture::{Mark, bytes, is_accessed, threads};

/// This many letters fit along a whole cache line on a wide page.
const LINE_LETTERS: usize = 100;

pub fn draw(report: &Report, line: &Line) -> Markup {
    let size = report.line_bytes.bytes() as usize;
    let columns = format!("grid-template-columns:repeat({size},minmax(0,1fr))");
    let span = |start: usize, length: usize| {
        format!("grid-column:{}/span {}", start + 1, length.min(size - start))
    };
    let mut end = 0;
    let apart = line.fields.iter().filter(|field| {
        let own = bytes(field);
        let fits = (end..size).contains(&own.start) && !own.is_empty();
        end = if fits { own.end } else { end };
        fits
    });
    let mut letters = ('a'..='z').chain('A'..='Z');
    let fields =
        apart.map(|field| (field, is_accessed(field, line).then(|| letters.next()).flatten()));
    let fields: Vec<_> = fields.collect();
    let label = |field: &PlacedField| {
        let room = (usize::from(field.size) * LINE_LETTERS / size).saturating_sub(3);
        let spellings = field.name.spellings(line.fields.iter().map(|it| &it.name));
        spellings.into_iter().find(|name| name.len() <= room).unwrap_or_default()
    };
    html! {
        figure.line {
            div.strip aria-hidden="true" {
                span.who { "byte" }
                div.bytes.ruler style=(columns) {
                    @for start in (0..size).step_by(size / 8) {
                        span style=(span(start, size / 8)) { (start) }
                    }
                }
            }
            @if !fields.is_empty() { div.strip {
                span.who { "field" }
                div.bytes style=(columns) { @for (field, letter) in &fields {
                    span.field.idle[letter.is_none()]
                        style=(span(field.offset.into(), field.size.into())) title=(field.name) {
                        @if let Some(letter) = letter { b { (letter) } }
                        span.wide { " " (label(field)) }
                    }
                } }
            } }
            @for (tid, row) in threads(line) { div.strip {
                span.who { (thread(report, tid)) }
                @let runs = runs(&row.marks[..size]);
                div.bytes.track style=(columns) { @for (start, length, mark) in runs {
                    span class=(verb(mark)) style=(span(start, length))
                        title={ (verb(mark)) ": bytes " (start) " to " (start + length - 1) } {
                        (mark.letter())
                    }
                } }
            } }
            figcaption {
                span { span.swatch.written { "W" } " written" }
                span { span.swatch.read { "r" } " only read" }
                @for (field, letter) in &fields {
                    @if let Some(letter) = letter {
                        span { b { (letter) } " " code { (field.name) } }
                    }
                }
            }
        }
    }
}

fn thread(report: &Report, tid: Option<Tid>) -> String {
    let Some(tid) = tid else { return "other threads".into() };
    let name = report.threads.iter().find(|it| it.tid == tid).and_then(|it| it.name.as_deref());
    format!("{} {tid}", name.unwrap_or("thread"))
}

/// Returns each run of bytes with the same mark, with its start and its length.
fn runs(marks: &[Mark]) -> Vec<(usize, usize, Mark)> {
    let numbered = Vec::from_iter(marks.iter().copied().enumerate());
    let runs = numbered.chunk_by(|a, b| a.1 == b.1).map(|run| (run[0].0, run.len(), run[0].1));
    runs.filter(|(.., mark)| *mark != Mark::Untouched).collect()
}

fn verb(mark: Mark) -> &'static str {
    match mark {
        Mark::Written => "written",
        Mark::Read => "read",
        Mark::Used | Mark::Untouched => "used",
    }
}
