//! Draws a cache line with one byte to a column, showing its fields and who reads and writes each
//! byte.

use std::ops::Range;

use c2c_model::{AccessKind, ByteSet, LineSize, PlacedField, Tid};
use c2c_report::{Access, Line};
use itertools::Itertools;

/// A longer line is drawn in parts.
const COLUMNS: usize = 64;
const MAX_BYTES: usize = LineSize::LONGEST.bytes() as usize;
const WIDTH: usize = 76;
const LABEL: usize = WIDTH - COLUMNS;
const MAX_THREADS: usize = 6;

/// How a thread uses a byte. Where it does several things, the later variant wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Untouched,
    /// It is accessed, but whether by a read or a write is unknown.
    Used,
    Read,
    Written,
}

/// How one thread, or several together, use each byte of a line.
#[derive(Clone, Copy)]
pub struct ByteRow {
    pub marks: [Mark; MAX_BYTES],
}

impl ByteRow {
    fn of(accesses: &[&Access]) -> Self {
        let mut marks = [Mark::Untouched; MAX_BYTES];
        for access in accesses {
            let mark = match access.kind {
                Some(AccessKind::Store | AccessKind::Rmw) => Mark::Written,
                Some(AccessKind::Load) => Mark::Read,
                None => Mark::Used,
            };
            let bytes = marks.iter_mut().skip(access.offset.into());
            bytes.take(access.size.unwrap_or(1).into()).for_each(|byte| *byte = mark.max(*byte));
        }
        Self { marks }
    }

    fn text(&self) -> String {
        self.marks.into_iter().map(Mark::letter).collect()
    }
}

impl Mark {
    pub fn letter(self) -> char {
        match self {
            Self::Untouched => '.',
            Self::Used => '?',
            Self::Read => 'r',
            Self::Written => 'W',
        }
    }
}

/// Draws a line as rows of at most 76 columns.
pub fn draw(line: &Line, size: LineSize) -> Vec<String> {
    let size = size.bytes() as usize;
    let ruler = (0..size).step_by(8).map(|offset| format!("{offset:<8}")).collect();
    let (fields, mut key) = fields(line);
    let mut strips = vec![("byte".to_owned(), ruler)];
    strips.extend((!line.fields.is_empty()).then(|| ("field".into(), fields)));
    let label = |tid: Option<Tid>| tid.map_or("others".into(), |tid| format!("tid {tid}"));
    strips.extend(threads(line).into_iter().map(|(tid, marks)| (label(tid), marks.text())));
    let mut rows = Vec::new();
    for start in (0..size).step_by(COLUMNS) {
        rows.extend(strips.iter().map(|(label, strip): &(String, String)| {
            let part: String = strip.chars().take(size).skip(start).take(COLUMNS).collect();
            format!("{label:LABEL$.LABEL$}{part}").trim_end().to_owned()
        }));
    }
    key.insert(0, "W written, r read".into());
    if line.accesses.iter().any(|access| access.kind.is_none()) {
        key.insert(1, "? either".into());
    }
    let indent = " ".repeat(LABEL);
    let options = textwrap::Options::new(WIDTH).initial_indent(&indent).subsequent_indent(&indent);
    rows.extend(textwrap::wrap(&key.join(", "), options).into_iter().map(String::from));
    rows
}

/// Returns the busiest threads, in the order of their first bytes, and then the rest together.
pub fn threads(line: &Line) -> Vec<(Option<Tid>, ByteRow)> {
    let ranked = Access::ranked_by(&line.accesses, |access| access.tid);
    let busiest = ranked.iter().take(MAX_THREADS).map(|(tid, all)| (Some(*tid), ByteRow::of(all)));
    let first_byte = |row: &ByteRow| row.marks.iter().position(|&mark| mark != Mark::Untouched);
    let mut rows = busiest.sorted_by_key(|(tid, row)| (first_byte(row), *tid)).collect_vec();
    let is_left_out = |access: &&Access| rows.iter().all(|(tid, _)| access.tid != *tid);
    let rest = line.accesses.iter().filter(is_left_out).collect_vec();
    rows.extend((!rest.is_empty()).then(|| (None, ByteRow::of(&rest))));
    rows
}

/// Returns the row of fields, and a key to the accessed ones whose names do not fit in it.
fn fields(line: &Line) -> (String, Vec<String>) {
    let (mut row, mut key) = (String::new(), Vec::new());
    let mut letters = 'a'..='z';
    for field in &line.fields {
        let bytes = bytes(field);
        if bytes.start < row.len() || bytes.is_empty() {
            continue;
        }
        let accessed = is_accessed(field, line);
        let room = if bytes.len() > 2 { bytes.len() - 2 } else { bytes.len() };
        let spellings = field.name.spellings(line.fields.iter().map(|it| &it.name));
        let name = spellings.into_iter().find(|name| name.is_ascii() && name.len() <= room);
        let letter = (name.is_none() && accessed).then(|| letters.next()).flatten();
        key.extend(letter.map(|letter| format!("{letter}={}", field.name)));
        let label = format!("{:-<room$}", name.or(letter.map(String::from)).unwrap_or_default());
        row += &" ".repeat(bytes.start - row.len());
        row += &if bytes.len() > 2 { format!("[{label}]") } else { label };
    }
    (row, key)
}

pub fn is_accessed(field: &PlacedField, line: &Line) -> bool {
    let own = ByteSet::at(field.offset.cast_signed(), field.size);
    line.accesses.iter().any(|access| access.bytes().overlaps(own))
}

pub fn bytes(field: &PlacedField) -> Range<usize> {
    let start = usize::from(field.offset);
    start..MAX_BYTES.min(start + usize::from(field.size))
}

#[cfg(test)]
mod tests {
    use c2c_model::{FieldName, FieldPath, FieldStep};

    use super::*;

    fn access(tid: u32, offset: u8, size: u8, kind: AccessKind) -> Access {
        let (tid, size, kind) = (Some(Tid(tid)), Some(size), Some(kind));
        Access { tid, offset, size, kind, ..Access::default() }
    }

    fn field(offset: u8, size: u8, name: &str) -> PlacedField {
        let mut parts = name.split('.');
        let object = parts.next().unwrap();
        let path = FieldPath::new(object, parts.map(|member| FieldStep::Member(member.into())));
        PlacedField { offset, size, name: FieldName::of([path]).unwrap() }
    }

    #[test]
    fn it_shows_fields_readers_and_writers() {
        let line = Line {
            fields: vec![
                field(0, 8, "Pool.head"),
                field(8, 8, "Pool.tail"),
                field(16, 4, "Pool.capacity"),
                field(24, 40, "Pool.name"),
            ],
            accesses: vec![
                access(72, 8, 8, AccessKind::Rmw),
                access(71, 0, 8, AccessKind::Store),
                access(71, 16, 4, AccessKind::Load),
            ],
            ..Line::default()
        };
        let expected = "\
byte        0       8       16      24      32      40      48      56
field       [head--][tail--][a-]    [Pool.name-----------------------------]
tid 71      WWWWWWWW........rrrr............................................
tid 72      ........WWWWWWWW................................................
            W written, r read, a=Pool.capacity";
        assert_eq!(draw(&line, LineSize::default()).join("\n"), expected);
    }

    #[test]
    fn a_long_line_is_drawn_in_parts() {
        let accesses =
            vec![access(71, 0, 8, AccessKind::Load), access(71, 120, 8, AccessKind::Store)];
        let expected = "\
byte        0       8       16      24      32      40      48      56
tid 71      rrrrrrrr........................................................
byte        64      72      80      88      96      104     112     120
tid 71      ........................................................WWWWWWWW
            W written, r read";
        let rows = draw(&Line { accesses, ..Line::default() }, LineSize::LONGEST);
        assert_eq!(rows.join("\n"), expected);
    }

    #[test]
    fn any_line_fits_the_width() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut line = Line::default();
            for _ in 0..random.u8(..30) {
                let name = ["x", "名前.値[3]", "a.b[1].c", "."][random.usize(..4)]
                    .repeat(random.usize(..40));
                line.fields.push(field(random.u8(..80), random.u8(..), &name));
                let (tid, offset, size) = (random.u32(..), random.u8(..), random.u8(..));
                line.accesses.push(access(tid, offset, size, AccessKind::Load));
            }
            for row in draw(&line, LineSize::default()) {
                assert!(textwrap::core::display_width(&row) <= WIDTH, "{row}");
            }
        }
    }
}
