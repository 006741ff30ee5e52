//! A declaration as it is and as advised, in the style of pahole.

use c2c_model::Language;
use c2c_report::{Draft, DraftRow, Edit, MemberUsers};
use textwrap::core::display_width;

use crate::names::{padded, shorten};
use crate::words::count;

/// Comments line up, unless a declaration is longer than this.
const WIDEST_CODE: usize = 48;
const SHORTEST_NAMES: usize = 16;

pub enum Entry<'a> {
    Row(&'a DraftRow),
    /// The start of the cache line with this number.
    Boundary(u64),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Heading,
    Kept,
    Changed,
    Boundary,
}

pub fn entries(draft: &Draft) -> Vec<Entry<'_>> {
    let (mut entries, mut line) = (Vec::new(), None);
    for row in &draft.rows {
        let is_new = |own: &u64| line.replace(*own).is_some_and(|last| last != *own);
        entries.extend(row.cache_line.into_iter().filter(is_new).map(Entry::Boundary));
        entries.push(Entry::Row(row));
    }
    entries
}

/// Such as "`pool`, declared at `/src/pool.c:4`".
pub fn title(edit: &Edit) -> String {
    let name = if edit.name.is_empty() { "The struct".into() } else { format!("`{}`", edit.name) };
    edit.declared.as_ref().map_or(name.clone(), |place| format!("{name}, declared at `{place}`"))
}

/// Of the two drafts.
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
    [
        format!("As it is{}{start}", size(&edit.before)),
        format!("As advised{}{}", size(&edit.after), added.unwrap_or_default()),
    ]
}

/// Such as "written by 2 threads in push, pop", for each kind of use that a row has.
pub fn users(row: &DraftRow, width: usize) -> Vec<String> {
    let words = |(verb, users): (&str, &Option<MemberUsers>)| {
        let MemberUsers { threads, functions } = users.as_ref()?;
        let by = format!("{verb} by {}", count((*threads).into(), "thread"));
        let names = Vec::from_iter(functions.iter().map(|name| &**name)).join(", ");
        let names = shorten(&names, width.saturating_sub(by.len() + 4).max(SHORTEST_NAMES));
        Some(if names.is_empty() { by } else { format!("{by} in {names}") })
    };
    [("written", &row.written_by), ("read", &row.read_by)].into_iter().filter_map(words).collect()
}

/// Code and comments, to be shown behind a margin that marks the changed rows.
pub fn text(draft: &Draft, language: Option<Language>, width: usize) -> Vec<(Style, String)> {
    let comment = if language == Some(Language::Fortran) { "!" } else { "//" };
    let remarked = draft.rows.iter().filter(|it| it.offset.is_some() || !users(it, 0).is_empty());
    let column = remarked
        .map(|row| display_width(&row.text))
        .filter(|it| *it <= WIDEST_CODE)
        .max()
        .unwrap_or(0);
    let has_offsets = draft.rows.iter().any(|row| row.offset.is_some());
    let blank = |width| " ".repeat(width);
    let titles = format!("{}  {comment} offset bytes", blank(column));
    let mut lines = Vec::from_iter(has_offsets.then_some((Style::Boundary, titles)));
    for entry in entries(draft) {
        let row = match entry {
            Entry::Row(row) => row,
            Entry::Boundary(number) => {
                lines.push((
                    Style::Boundary,
                    format!("    {comment} ---- cache line {number} ----"),
                ));
                continue;
            }
        };
        let place = match row.offset.zip(row.bytes) {
            Some((offset, bytes)) => format!(" {offset:>6} {bytes:>5} "),
            None => String::new(),
        };
        let room = width.saturating_sub(column + comment.len() + place.len() + 3);
        let mut remarks = users(row, room).into_iter();
        let remark = format!("{place} {}", remarks.next().unwrap_or_default());
        let style = if row.change.is_some() { Style::Changed } else { Style::Kept };
        lines.push(match remark.trim_end() {
            "" => (style, row.text.to_string()),
            remark => (style, format!("{}  {comment}{remark}", padded(&row.text, column))),
        });
        lines.extend(remarks.map(|it| {
            (Style::Kept, format!("{}  {comment}{} {it}", blank(column), blank(place.len())))
        }));
    }
    lines
}

/// Both drafts, with their captions and margins.
pub fn both(edit: &Edit, language: Option<Language>, width: usize) -> Vec<(Style, String)> {
    let drafts =
        captions(edit).into_iter().zip([&edit.before, &edit.after]).flat_map(|(caption, draft)| {
            let rows = text(draft, language, width.saturating_sub(2)).into_iter();
            let rows = rows.map(|(style, row)| (style, format!("{} {row}", margin(style))));
            [(Style::Heading, caption + ":")].into_iter().chain(rows)
        });
    drafts.collect()
}

pub fn margin(style: Style) -> char {
    if style == Style::Changed { '+' } else { ' ' }
}
