//! Shows a declaration as it is and as advised, in the style of pahole.

use c2c_model::Language;
use c2c_report::{Draft, DraftRow, Edit, MemberUsers};
use itertools::Itertools;
use textwrap::core::display_width;

use crate::names::{padded, shorten};
use crate::row_style::RowStyle;
use crate::words::count;

/// Comments line up, unless a declaration is longer than this.
const WIDEST_CODE: usize = 48;
const SHORTEST_NAMES: usize = 16;

/// Returns a draft's rows. A row that starts another cache line comes with that line's number.
pub fn rows(draft: &Draft) -> impl Iterator<Item = (Option<u64>, &DraftRow)> {
    let mut line = None;
    let mut is_new = move |own: &u64| line.replace(*own).is_some_and(|last| last != *own);
    draft.rows.iter().map(move |row| (row.cache_line.filter(&mut is_new), row))
}

/// Returns an edit's title, such as "`pool`, declared at `/src/pool.c:4`".
pub fn title(edit: &Edit) -> String {
    let name = if edit.name.is_empty() { "The struct".into() } else { format!("`{}`", edit.name) };
    edit.declared.as_ref().map_or(name.clone(), |place| format!("{name}, declared at `{place}`"))
}

/// Returns the captions of an edit's two drafts.
pub fn captions(edit: &Edit) -> [String; 2] {
    let size = |draft: &Draft| {
        draft.bytes.map(|it| format!(", {}", count(it, "byte"))).unwrap_or_default()
    };
    let start = edit.before.starts_at.filter(|start| *start > 0);
    let start = start.map(|it| format!(", from byte {it} of a cache line")).unwrap_or_default();
    let added = edit.added_bytes().map(|bytes| match bytes {
        0 => " (none added)".into(),
        ..0 => format!(" ({} fewer)", bytes.unsigned_abs()),
        _ => format!(" ({bytes} added)"),
    });
    let [before, after] = [&edit.before, &edit.after].map(size);
    [format!("As it is{before}{start}"), format!("As advised{after}{}", added.unwrap_or_default())]
}

/// Describes each kind of use that a row has, such as "written by 2 threads in push, pop".
pub fn users(row: &DraftRow, width: usize) -> Vec<String> {
    let words = |(verb, users): (&str, &Option<MemberUsers>)| {
        let MemberUsers { threads, functions } = users.as_ref()?;
        let by = format!("{verb} by {}", count((*threads).into(), "thread"));
        let names = functions.iter().join(", ");
        let names = shorten(&names, width.saturating_sub(by.len() + 4).max(SHORTEST_NAMES));
        Some(if names.is_empty() { by } else { format!("{by} in {names}") })
    };
    [("written", &row.written_by), ("read", &row.read_by)].into_iter().filter_map(words).collect()
}

/// Lays a draft out as code with comments.
fn text(draft: &Draft, language: Option<Language>, width: usize) -> Vec<(RowStyle, String)> {
    let comment = if language == Some(Language::Fortran) { "!" } else { "//" };
    let remarked = draft.rows.iter().filter(|it| it.offset.is_some() || !users(it, 0).is_empty());
    let widths = remarked.map(|row| display_width(&row.text));
    let column = widths.filter(|it| *it <= WIDEST_CODE).max().unwrap_or(0);
    let has_offsets = draft.rows.iter().any(|row| row.offset.is_some());
    let blank = |width| " ".repeat(width);
    let titles = format!("{}  {comment} offset bytes", blank(column));
    let mut lines = Vec::from_iter(has_offsets.then_some((RowStyle::Remark, titles)));
    for (new_line, row) in rows(draft) {
        let boundary =
            new_line.map(|number| format!("    {comment} ---- cache line {number} ----"));
        lines.extend(boundary.map(|text| (RowStyle::Remark, text)));
        let place = match row.offset.zip(row.bytes) {
            Some((offset, bytes)) => format!(" {offset:>6} {bytes:>5} "),
            None => String::new(),
        };
        let room = width.saturating_sub(column + comment.len() + place.len() + 3);
        let mut remarks = users(row, room).into_iter();
        let remark = format!("{place} {}", remarks.next().unwrap_or_default());
        let style = if row.change.is_some() { RowStyle::Marked } else { RowStyle::Plain };
        lines.push(match remark.trim_end() {
            "" => (style, row.text.to_string()),
            remark => (style, format!("{}  {comment}{remark}", padded(&row.text, column))),
        });
        let margin = format!("{}  {comment}{}", blank(column), blank(place.len()));
        lines.extend(remarks.map(|it| (RowStyle::Plain, format!("{margin} {it}"))));
    }
    lines
}

/// Lays out both drafts under their captions, with a margin that marks the changed rows.
pub fn both(edit: &Edit, language: Option<Language>, width: usize) -> Vec<(RowStyle, String)> {
    let mut lines = Vec::new();
    for (caption, draft) in captions(edit).into_iter().zip([&edit.before, &edit.after]) {
        lines.push((RowStyle::Heading, caption + ":"));
        for (style, row) in text(draft, language, width.saturating_sub(2)) {
            let margin = if style == RowStyle::Marked { '+' } else { ' ' };
            lines.push((style, format!("{margin} {row}")));
        }
    }
    lines
}
