//! The source around a line's accesses.

use c2c_model::{CONTEXT_LINES, Text};
use c2c_report::{Access, Line, Report};

use crate::Display;
use crate::names::{cut_end, cut_middle};

const MAX_PLACES: usize = 6;
pub const IS_NEWER: &str = "This file is newer than the program, so its lines may have moved.";

/// Consecutive lines of one source file, around one or more accesses.
pub struct Excerpt<'a> {
    pub path: &'a Text,
    pub is_newer: bool,
    pub rows: Vec<SourceRow<'a>>,
}

/// One line of an excerpt.
pub struct SourceRow<'a> {
    pub number: u32,
    /// The text has lost the indentation that all of its excerpt has.
    pub text: &'a str,
    /// It is set if this line makes an access.
    pub mark: Option<SourceMark>,
}

/// What one source line does to the cache line.
#[derive(Clone, Copy)]
pub struct SourceMark {
    pub writes: bool,
    /// These are the timer's samples, or the hardware's in a run without the timer.
    pub samples: u64,
}

pub fn excerpts<'a>(report: &'a Report, line: &Line, display: &Display) -> Vec<Excerpt<'a>> {
    let mut places = line.locations();
    places.truncate(if display.no_source { 0 } else { MAX_PLACES });
    let has_timer = line.time_percent.is_some();
    let mark = |accesses: &[&Access]| {
        let counted = accesses.iter().copied().filter(|it| it.hardware.is_none() == has_timer);
        SourceMark {
            writes: accesses.iter().any(|it| it.writes()),
            samples: Access::weight(counted).0,
        }
    };
    let mut excerpts = Vec::new();
    for passage in &report.passages {
        let own: Vec<_> = places.iter().filter(|(place, _)| place.path == passage.path).collect();
        let is_near = |(number, _): &(u32, _)| {
            own.iter().any(|(it, _)| it.line.abs_diff(*number) <= CONTEXT_LINES)
        };
        let near: Vec<_> =
            (passage.first_line..=u32::MAX).zip(&passage.lines).filter(is_near).collect();
        for run in near.chunk_by(|a, b| a.0 + 1 == b.0) {
            let indents = run.iter().filter_map(|(_, text)| text.find(|letter| letter != ' '));
            let indent = indents.min().unwrap_or(0);
            let row = |&(number, text): &(u32, &'a Text)| SourceRow {
                number,
                text: text.get(indent..).unwrap_or_default(),
                mark: own.iter().find(|(it, _)| it.line == number).map(|(_, all)| mark(all)),
            };
            let is_blank = |row: &SourceRow| row.text.is_empty() && row.mark.is_none();
            let mut rows: Vec<_> = run.iter().map(row).skip_while(is_blank).collect();
            while rows.pop_if(|row| is_blank(row)).is_some() {}
            if rows.iter().any(|row| row.mark.is_some()) {
                excerpts.push(Excerpt { path: &passage.path, is_newer: passage.is_newer, rows });
            }
        }
    }
    excerpts
}

/// Explains why a line that has source locations has no excerpt.
pub fn why_none(line: &Line, display: &Display) -> Option<String> {
    let (place, _) = line.locations().into_iter().next().filter(|_| !display.no_source)?;
    Some(format!(
        "No source is shown: `{}` could not be read when this was recorded, or was not asked for.",
        place.path
    ))
}

/// Lays excerpts out as text. Each row comes with whether it makes an access.
pub fn text(excerpts: &[Excerpt], width: usize) -> Vec<(bool, String)> {
    let (mut rows, mut last_path) = (Vec::new(), None);
    for excerpt in excerpts {
        if last_path.replace(excerpt.path) == Some(excerpt.path) {
            rows.push((false, format!("{:>16}", "...")));
        } else {
            let heading = format!("{}, with samples (W writes, r reads):", excerpt.path);
            rows.push((false, cut_middle(&heading, width)));
            rows.extend(excerpt.is_newer.then(|| (false, IS_NEWER.into())));
        }
        rows.extend(excerpt.rows.iter().map(|SourceRow { number, text, mark }| {
            let letter = |it: SourceMark| if it.writes { 'W' } else { 'r' };
            let marked =
                mark.map(|it| format!("{} {} >", it.samples, letter(it))).unwrap_or_default();
            let row = format!("{marked:>10} {number:>5}  {text}");
            (mark.is_some(), cut_end(row.trim_end(), width))
        }));
    }
    rows
}
