//! A snapshot has each name twice: as text, and as data. A saved one may have only the text, and
//! this is the one place where text is turned back into data.

use c2c_model::{DataName, FieldName, FieldPath, FieldStep, Language, PlacedField, Text};

use crate::format::{Field, Line, Snapshot};

/// A name that lists more than this is taken whole. No line has as many fields.
const MAX_PARTS: usize = 1024;
const LONGEST_PREFIX: usize = 4096;

/// `None` for no objects.
pub fn spell_objects(objects: &[Text]) -> Option<Text> {
    let names: Vec<&str> = objects.iter().map(|name| &**name).collect();
    (!names.is_empty()).then(|| names.join(", ").into())
}

impl Line {
    /// Each access's `clue` says which of the names is its own.
    pub(crate) fn take_names(&mut self, data: DataName) {
        let spelled = |name: FieldName| (Text::from(name.to_string()), name);
        let accessed: Vec<_> = data.accessed.into_iter().map(|name| name.map(spelled)).collect();
        self.clues.take_if(|_| data.unnamed.is_none());
        for access in &mut self.accesses {
            let name = access.clue.and_then(|index| accessed.get(index as usize)?.clone());
            (access.field, access.field_paths) = name.unzip();
            access.clue.take_if(|_| self.clues.is_none());
        }
        let field = |PlacedField { offset, size, name }| {
            let (name, paths) = spelled(name);
            Field { offset, size, name, paths }
        };
        self.fields = data.fields.into_iter().map(field).collect();
        self.objects = data.objects;
        if self.language == Some(Language::Java) {
            self.keep_written_objects();
        }
        self.object = spell_objects(&self.objects);
        (self.object_bytes, self.unnamed) = (data.object_bytes, data.unnamed);
        (self.packing, self.in_runtime) = (data.packing, data.in_runtime);
        self.nesting = Some(data.nesting);
    }

    /// Each collection gives an object other neighbours, and it is the same finding with any.
    fn keep_written_objects(&mut self) {
        let writes = self.accesses.iter().filter(|access| access.writes());
        let written: Vec<_> =
            writes.filter_map(|it| it.field_paths.as_ref()?.paths().first()).collect();
        let is_written = |object: &Text| {
            written
                .iter()
                .any(|it| it.object == *object || Some(&*it.object) == object.strip_suffix("[]"))
        };
        if self.objects.iter().any(is_written) {
            self.objects.retain(is_written);
        }
    }
}

/// Fills in the data of each name. Where the two disagree, as after an edit, the text holds.
pub fn restore(snapshot: &mut Snapshot) {
    for finding in &mut snapshot.findings {
        restore_objects(&finding.object, &mut finding.objects);
    }
    snapshot.lines.iter_mut().chain(&mut snapshot.other_lines).for_each(restore_line);
}

pub fn restore_line(line: &mut Line) {
    restore_objects(&line.object, &mut line.objects);
    let restored = |text: &Text, name: FieldName| {
        let agrees = name.paths().len() <= MAX_PARTS && name.to_string() == **text;
        if agrees { name } else { field(text, &line.objects) }
    };
    for field in &mut line.fields {
        field.paths = restored(&field.name, std::mem::take(&mut field.paths));
    }
    for access in &mut line.accesses {
        let paths = access.field_paths.take();
        access.field_paths =
            access.field.as_ref().map(|it| restored(it, paths.unwrap_or_default()));
    }
}

fn restore_objects(text: &Option<Text>, objects: &mut Vec<Text>) {
    if spell_objects(objects) != *text {
        *objects = text.iter().flat_map(|text| split_list(text, ", ")).map(Text::from).collect();
    }
}

/// `objects` are the line's, and show where a name with dots of its own ends.
fn field(text: &str, objects: &[Text]) -> FieldName {
    // Each part of a group repeats what comes before it.
    let group = outermost(text)
        .last()
        .filter(|at| text[*at..].starts_with('{') && text.ends_with('}') && *at <= LONGEST_PREFIX);
    let spelled_out = match group {
        Some(at) => {
            let parts = split_list(&text[at + 1..text.len() - 1], ",");
            parts.into_iter().map(|part| format!("{}{part}", &text[..at])).collect()
        }
        None => vec![text.to_owned()],
    };
    let paths = spelled_out.iter().map(|text| path(text, objects));
    let understood = FieldName::of(paths).filter(|name| name.to_string() == text);
    understood.or_else(|| FieldName::of([FieldPath::new(text, [])])).unwrap_or_default()
}

fn path(text: &str, objects: &[Text]) -> FieldPath {
    let starts: Vec<_> = outermost(text)
        .filter(|at| text[*at..].starts_with(['.', '[', '+']))
        .take(MAX_PARTS)
        .collect();
    let (mut end, mut steps) = (text.len(), Vec::new());
    for start in starts.into_iter().rev().filter(|start| *start > 0) {
        let is_object = objects.iter().take(MAX_PARTS).any(|object| **object == text[..end]);
        let Some(step) = step(&text[start..end]).filter(|_| !is_object) else { break };
        steps.push(step);
        end = start;
    }
    let object = &text[..end];
    let counts_references = object == "shared_ptr" || object.starts_with("Arc<");
    FieldPath { counts_references, ..FieldPath::new(object, steps.into_iter().rev()) }
}

fn step(text: &str) -> Option<FieldStep> {
    Some(match text.split_at_checked(1)? {
        (".", member) => FieldStep::Member(member.into()),
        ("+", bytes) => FieldStep::Offset(bytes.parse().ok()?),
        ("[", "]") => FieldStep::Index(None),
        (_, index) => FieldStep::Index(Some(index.strip_suffix(']')?.parse().ok()?)),
    })
}

/// Splits a list, but not the lists within its items, such as a type's parameters.
pub fn split_list<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let cuts: Vec<_> = outermost(text).filter(|at| text[*at..].starts_with(separator)).collect();
    if cuts.len() >= MAX_PARTS {
        return vec![text];
    }
    let starts = [0].into_iter().chain(cuts.iter().map(|cut| cut + separator.len()));
    starts
        .zip(cuts.iter().copied().chain([text.len()]))
        .map(|(start, end)| &text[start..end])
        .collect()
}

/// The positions that are within no brackets, opening brackets included.
fn outermost(text: &str) -> impl Iterator<Item = usize> {
    let mut depth = 0usize;
    text.char_indices().filter_map(move |(at, c)| {
        let outside = depth == 0;
        match c {
            '<' | '(' | '[' | '{' => depth += 1,
            // The arrow of a function's type closes nothing.
            '>' if text[..at].ends_with('-') => {}
            '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        outside.then_some(at)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_types_parameters_are_no_list_of_objects() {
        let expected = ["Map<K, V>", "Hook<fn(u8, u8) -> u8, T>", "shards"];
        assert_eq!(split_list(&expected.join(", "), ", "), expected);
    }

    #[test]
    fn text_becomes_the_paths_that_it_was_spelled_from() {
        let member = |name: &str| FieldStep::Member(name.into());
        let cases = [
            vec![FieldPath::new(
                "Map<a.K, [u8; 4]>",
                [member("slots"), FieldStep::Index(Some(12)), member("0")],
            )],
            vec![FieldPath::new("main.Stack[int]", [member("top")])],
            vec![FieldPath::new("count.lto_priv.0", [FieldStep::Offset(8)])],
            vec![FieldPath::new("{closure_env#0}", [member("sum"), FieldStep::Index(None)])],
            ["ready", "busy"].map(|name| FieldPath::new("Flags", [member(name)])).into(),
            [0, 1].map(|index| FieldPath::new("sums", [FieldStep::Index(Some(index))])).into(),
            ["hits", "misses"].map(|name| FieldPath::new(name, [])).into(),
        ];
        for paths in cases {
            let name = FieldName::of(paths).unwrap();
            assert_eq!(field(&name.to_string(), &["count.lto_priv.0".into()]), name);
        }
    }

    #[test]
    fn any_text_is_spelled_again_as_it_was() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["a", "é", ".", "[", "]", "{", "}", "<", ">", "-", "+", ",", " ", "07", "1"];
        for _ in 0..20_000 {
            let text: String =
                (0..random.usize(..9)).filter_map(|_| random.choice(pieces)).collect();
            assert_eq!(field(&text, &[]).to_string(), text);
            assert_eq!(split_list(&text, ", ").join(", "), text);
        }
    }
}
