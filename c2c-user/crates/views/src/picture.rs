//! A cache line's bytes, one to a column: its fields, and who reads and who writes each.

use std::collections::BTreeMap;
use std::ops::Range;

use c2c_model::PlacedField;
use c2c_model::{AccessKind, ByteSet, LineSize, Tid};
use c2c_report::{Access, Line};

/// A longer line is drawn in parts.
const COLUMNS: usize = 64;
const MAX_BYTES: usize = LineSize::LONGEST.bytes() as usize;
const WIDTH: usize = 76;
const LABEL: usize = WIDTH - COLUMNS;
const MAX_THREADS: usize = 6;

/// The stronger mark wins a byte.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Untouched,
    Used,
    Read,
    Written,
}

#[derive(Clone, Copy)]
pub struct Row {
    pub marks: [Mark; MAX_BYTES],
    weight: (u64, u64),
}

impl Row {
    const EMPTY: Self = Self { marks: [Mark::Untouched; MAX_BYTES], weight: (0, 0) };

    fn add(&mut self, access: &Access) {
        let mark = match access.kind {
            Some(AccessKind::Store | AccessKind::Rmw) => Mark::Written,
            Some(AccessKind::Load) => Mark::Read,
            None => Mark::Used,
        };
        for byte in
            self.marks.iter_mut().skip(access.offset.into()).take(access.size.unwrap_or(1).into())
        {
            *byte = mark.max(*byte);
        }
        self.weight = (
            self.weight.0.saturating_add(access.samples),
            self.weight.1.saturating_add(access.watch_hits),
        );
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

/// Rows of at most 76 columns.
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

/// The busiest threads, in the order of their first bytes, and then the rest together.
pub fn threads(line: &Line) -> Vec<(Option<Tid>, Row)> {
    let mut threads = BTreeMap::<Tid, Row>::new();
    for access in &line.accesses {
        if let Some(tid) = access.tid {
            threads.entry(tid).or_insert(Row::EMPTY).add(access);
        }
    }
    let mut shown: Vec<_> = threads.into_iter().collect();
    shown.sort_by_key(|(_, row)| std::cmp::Reverse(row.weight));
    shown.truncate(MAX_THREADS);
    shown.sort_by_key(|(tid, row)| {
        (row.marks.iter().position(|&mark| mark != Mark::Untouched), *tid)
    });
    let mut rest = None;
    for access in
        line.accesses.iter().filter(|access| shown.iter().all(|(tid, _)| access.tid != Some(*tid)))
    {
        rest.get_or_insert(Row::EMPTY).add(access);
    }
    let shown = shown.into_iter().map(|(tid, row)| (Some(tid), row));
    shown.chain(rest.map(|row| (None, row))).collect()
}

/// The row of fields, and a key to the accessed ones whose names do not fit in it.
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
        let label = match field
            .name
            .spellings(line.fields.iter().map(|it| &it.name))
            .into_iter()
            .find(|name| name.is_ascii() && name.len() <= room)
        {
            Some(name) => name,
            None => accessed.then(|| letters.next()).flatten().map_or_else(String::new, |letter| {
                key.push(format!("{letter}={}", field.name));
                letter.into()
            }),
        };
        row += &" ".repeat(bytes.start - row.len());
        row += &if bytes.len() > 2 {
            format!("[{label:-<room$}]")
        } else {
            format!("{label:-<room$}")
        };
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
        Access {
            tid: Some(Tid(tid)),
            offset,
            size: Some(size),
            kind: Some(kind),
            ..Access::default()
        }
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
                line.accesses.push(access(
                    random.u32(..),
                    random.u8(..),
                    random.u8(..),
                    AccessKind::Load,
                ));
            }
            for row in draw(&line, LineSize::default()) {
                assert!(textwrap::core::display_width(&row) <= WIDTH, "{row}");
            }
        }
    }
}
