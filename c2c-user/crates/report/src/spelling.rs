//! Spells names as text, and parses them again for snapshots that hold a name only as text.

use c2c_model::{FieldName, FieldPath, FieldStep, Text};

/// A name that lists more than this is taken whole. No line has as many fields.
pub const MAX_PARTS: usize = 1024;
const LONGEST_PREFIX: usize = 4096;

/// Joins the names of objects with commas. Returns `None` if there are none.
pub fn spell_objects(objects: &[Text]) -> Option<Text> {
    let names: Vec<&str> = objects.iter().map(|name| &**name).collect();
    (!names.is_empty()).then(|| names.join(", ").into())
}

/// Reads what [`spell_objects`] wrote.
pub fn parse_objects(text: Option<&str>) -> Vec<Text> {
    text.into_iter().flat_map(|text| split_list(text, ", ")).map(Text::from).collect()
}

/// Reads a field's name. `objects` are its line's, and show where a name with dots of its own ends.
pub fn parse_field(text: &str, objects: &[Text]) -> FieldName {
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

/// Replaces each address in a text by `0x0`. A number with over eight digits is an address, as in
/// the name of a Java lambda, and a shorter one is an offset.
pub fn without_addresses(text: &str) -> String {
    let mut pieces = text.split("0x");
    let start = String::from(pieces.next().unwrap_or_default());
    pieces.fold(start, |kept, piece| {
        let rest = piece.trim_start_matches(|letter: char| letter.is_ascii_hexdigit());
        let is_address = piece.len() - rest.len() > 8;
        if is_address { kept + "0x0" + rest } else { kept + "0x" + piece }
    })
}

/// Splits a list, but not the lists within its items, such as a type's parameters.
pub fn split_list<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let cuts: Vec<_> = outermost(text).filter(|at| text[*at..].starts_with(separator)).collect();
    if cuts.len() >= MAX_PARTS {
        return vec![text];
    }
    let starts = [0].into_iter().chain(cuts.iter().map(|cut| cut + separator.len()));
    let ends = cuts.iter().copied().chain([text.len()]);
    starts.zip(ends).map(|(start, end)| &text[start..end]).collect()
}

/// Returns the positions that are outside all brackets. An opening bracket counts as outside.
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
        let steps = [member("slots"), FieldStep::Index(Some(12)), member("0")];
        let cases = [
            vec![FieldPath::new("Map<a.K, [u8; 4]>", steps)],
            vec![FieldPath::new("main.Stack[int]", [member("top")])],
            vec![FieldPath::new("count.lto_priv.0", [FieldStep::Offset(8)])],
            vec![FieldPath::new("{closure_env#0}", [member("sum"), FieldStep::Index(None)])],
            ["ready", "busy"].map(|name| FieldPath::new("Flags", [member(name)])).into(),
            [0, 1].map(|index| FieldPath::new("sums", [FieldStep::Index(Some(index))])).into(),
            ["hits", "misses"].map(|name| FieldPath::new(name, [])).into(),
        ];
        for paths in cases {
            let name = FieldName::of(paths).unwrap();
            assert_eq!(parse_field(&name.to_string(), &["count.lto_priv.0".into()]), name);
        }
    }

    #[test]
    fn any_text_is_spelled_again_as_it_was() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["a", "é", ".", "[", "]", "{", "}", "<", ">", "-", "+", ",", " ", "07", "1"];
        for _ in 0..20_000 {
            let text: String =
                (0..random.usize(..9)).filter_map(|_| random.choice(pieces)).collect();
            assert_eq!(parse_field(&text, &[]).to_string(), text);
            assert_eq!(split_list(&text, ", ").join(", "), text);
        }
    }

    #[test]
    fn an_offset_stays_and_an_address_goes() {
        let text = "postgres+0x43f7cb, A$$Lambda$1/0x0000000800c01000.run, 0x";
        assert_eq!(without_addresses(text), "postgres+0x43f7cb, A$$Lambda$1/0x0.run, 0x");
    }
}
