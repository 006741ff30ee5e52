//! Who does what to a line's bytes, as aligned rows of text.

use std::collections::{BTreeMap, BTreeSet};

use c2c_model::LineSize;
use c2c_report::{Access, Line};
use itertools::Itertools;
use textwrap::core::display_width;

use super::count;
use crate::accesses::source;
use crate::names::{padded, shorten};

const MAX_ROWS: usize = 8;
/// The columns that may be shortened: the field, the function and the source line.
const NAMES: [usize; 3] = [1, 3, 4];

pub fn uses(line: &Line, size: LineSize, width: usize) -> Vec<String> {
    let (cells, hidden) = cells(line, size);
    let mut rows = align(&cells, width);
    rows.extend((hidden > 0).then(|| format!("and {hidden} more")));
    rows
}

/// Returns the bytes, field, users, function and source of the main uses, and how many are left
/// out. Writes are the cause, so they are left out last.
pub fn cells(line: &Line, size: LineSize) -> (Vec<[String; 5]>, usize) {
    let mut groups: BTreeMap<_, Vec<&Access>> = BTreeMap::new();
    for access in &line.accesses {
        groups.entry((access.offset, access.size, !access.writes())).or_default().push(access);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    let hidden = groups.len().saturating_sub(MAX_ROWS);
    groups.sort_by_key(|((.., only_reads), accesses)| {
        (*only_reads, std::cmp::Reverse(accesses.iter().map(|it| Access::weight([*it])).max()))
    });
    // The busiest read is what the writes hold up.
    let victim = groups.iter().position(|((.., only_reads), _)| *only_reads);
    victim.filter(|at| *at >= MAX_ROWS).into_iter().for_each(|at| groups.swap(at, MAX_ROWS - 1));
    groups.truncate(MAX_ROWS);
    groups.sort_by_key(|(key, _)| *key);
    (groups.iter().filter_map(|(_, accesses)| row(accesses, size)).collect(), hidden)
}

fn row(accesses: &[&Access], line: LineSize) -> Option<[String; 5]> {
    // Only some of the samples in a lock's function know their caller.
    let main = accesses
        .iter()
        .max_by_key(|it| (!it.in_lock || it.via.is_some(), Access::weight([**it])))?;
    let first = u32::from(main.offset);
    let bytes = match main.size {
        Some(..=1) => format!("byte {first}"),
        Some(size) => {
            format!("bytes {first}-{}", (first + u32::from(size) - 1).min(line.bytes() as u32 - 1))
        }
        None if main.hardware.is_some() => format!("from byte {first}"),
        None => format!("within {first}-{}", first + 7),
    };
    let threads: BTreeSet<_> = accesses.iter().map(|access| access.tid).collect();
    let verb = if main.writes() { "written" } else { "read" };
    let users = match threads.contains(&None) {
        true => "many threads".into(),
        false => count(threads.len() as u64, "thread"),
    };
    let function = match &main.symbol {
        Some(symbol) if symbol.ends_with([')', '}']) || symbol.ends_with(" const") => {
            symbol.to_string()
        }
        Some(symbol) => format!("{symbol}()"),
        None => main.frame().map(|frame| frame.function().to_string()).unwrap_or_default(),
    };
    let field = accesses.iter().find_map(|access| access.field_text());
    let file = main.object_file.clone().filter(|_| main.code_offset.is_none());
    let [field, place] =
        [field, source(main).or(file)].map(|it| it.unwrap_or_default().to_string());
    Some([bytes, field, format!("{verb} by {users}"), function, place])
}

fn align(rows: &[[String; 5]], width: usize) -> Vec<String> {
    let widest =
        |column: usize| rows.iter().map(|row| display_width(&row[column])).max().unwrap_or(0);
    let mut widths: [usize; 5] = std::array::from_fn(|column| widest(column).min(width));
    while widths.iter().map(|it| it + 2).sum::<usize>() > width + 2
        && let Some(column) =
            NAMES.into_iter().filter(|it| widths[*it] > 4).max_by_key(|it| widths[*it])
    {
        widths[column] -= 1;
    }
    let line = |row: &[String; 5]| {
        let cells = row.iter().zip(widths).filter(|(_, width)| *width > 0);
        let text = cells.map(|(cell, width)| padded(&shorten(cell, width), width)).join("  ");
        text.trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
