//! Fits names into a width, giving up what says least first.

use c2c_report::spelling::split_list;
use textwrap::core::display_width;

/// What compilers add to the name of a function's copy or part.
const SUFFIXES: [&str; 8] = [
    " [clone ",
    "._omp_fn.",
    ".omp_outlined",
    ".constprop.",
    ".isra.",
    ".part.",
    ".llvm.",
    "::{{closure}}",
];

/// Shortens a name, or a list of names, to a width. Two names never run together.
pub fn shorten(text: &str, width: usize) -> String {
    if display_width(text) <= width {
        return text.into();
    }
    let mut names = split_list(text, ", ");
    let counted = |last: &&str| last.strip_prefix('+')?.parse::<usize>().ok();
    let more =
        names.pop_if(|last| counted(&&**last).is_some()).as_ref().and_then(counted).unwrap_or(0);
    let forms: Vec<_> = names.iter().take(width / 2 + 1).map(|name| forms(name)).collect();
    let stages = forms.iter().map(Vec::len).max().unwrap_or(0);
    let lists = (1..=forms.len()).rev().flat_map(|count| {
        let (forms, left_out) = (&forms[..count], more.saturating_add(names.len() - count));
        (0..stages).map(move |stage| {
            let shown = forms.iter().filter_map(|it| it.get(stage).or(it.last()).cloned());
            Vec::from_iter(shown.chain((left_out > 0).then(|| format!("+{left_out}")))).join(", ")
        })
    });
    let first = forms.first().cloned().unwrap_or_default();
    let shortest = first.last().map_or(text, String::as_str).to_owned();
    let steps = shortest.match_indices('.').map(|(at, _)| &shortest[at + 1..]);
    // What follows a file's dot is no name.
    let ends = steps.filter(|end| !end.contains(':')).map(|end| format!("…{end}"));
    let last_resort = end(&shortest, width);
    lists.chain(first).chain(ends).find(|it| display_width(it) <= width).unwrap_or(last_resort)
}

/// Cuts out the middle of a path or a sentence, since its two ends tell the most.
pub fn cut_middle(text: &str, width: usize) -> String {
    if display_width(text) <= width {
        return text.into();
    }
    let head = within(text.chars(), width / 3);
    String::from_iter(head) + &end(text, width - width / 3)
}

/// Cuts off the end of a line of code, since that is read from its start.
pub fn cut_end(text: &str, width: usize) -> String {
    match display_width(text) <= width {
        true => text.into(),
        false => within(text.chars(), width.saturating_sub(1)).into_iter().chain(['…']).collect(),
    }
}

/// Adds spaces to a text, up to a width.
pub fn padded(text: &str, width: usize) -> String {
    aligned(text, width, true)
}

/// Pads a cell, so that text goes to the left of its column, and a number to the right.
pub fn aligned(cell: &str, width: usize, is_text: bool) -> String {
    let padding = " ".repeat(width.saturating_sub(display_width(cell)));
    if is_text { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
}

/// Strips a name of its arguments and its generics.
pub fn bare(name: &str) -> String {
    without(&without(name, ['(', ')']), ['<', '>'])
}

/// Returns ever shorter forms of a name.
fn forms(name: &str) -> Vec<String> {
    let bare = bare(name);
    let plain = SUFFIXES.iter().fold(&*bare, |rest, it| rest.split(it).next().unwrap_or(rest));
    // A Rust method is its type's, whatever trait it implements.
    let of_type =
        plain.strip_prefix('<').and_then(|it| it.rsplit_once(">::")).map(|(owner, method)| {
            format!("{}::{method}", owner.split(" as ").next().unwrap_or(owner))
        });
    let plain = of_type.as_deref().unwrap_or(plain).trim_end_matches(" const");
    let scopes: Vec<_> =
        plain.rmatch_indices("::").take(2).map(|(at, _)| &plain[at + 2..]).collect();
    let [own, with_owner] = [0, 1].map(|depth| scopes.get(depth).unwrap_or(&plain).to_string());
    vec![name.into(), without(name, ['(', ')']), bare.clone(), plain.into(), with_owner, own]
}

/// Leaves out each pair of brackets that directly follows a name, with what is in it.
fn without(name: &str, [open, close]: [char; 2]) -> String {
    let (mut kept, mut depth, mut previous) = (String::new(), 0usize, ' ');
    for letter in name.chars() {
        let follows_sign = open == '('
            && kept.trim_end_matches(|it: char| it.is_ascii_punctuation()).ends_with("operator");
        let follows_name = previous.is_alphanumeric() || "_>)".contains(previous) || follows_sign;
        let is_operator = kept.ends_with("operator");
        if letter == open && (depth > 0 || follows_name && !is_operator) {
            depth += 1;
        } else if depth == 0 {
            kept.push(letter);
        } else if letter == close && (previous, letter) != ('-', '>') {
            depth -= 1;
        }
        previous = letter;
    }
    if depth == 0 { kept } else { name.into() }
}

fn end(text: &str, width: usize) -> String {
    let tail = within(text.chars().rev(), width.saturating_sub(1));
    ['…'].into_iter().take(width).chain(tail.into_iter().rev()).collect()
}

fn within(letters: impl Iterator<Item = char>, width: usize) -> Vec<char> {
    let mut used = 0;
    let fits = |letter: &char| {
        used += display_width(letter.encode_utf8(&mut [0; 4]));
        used <= width
    };
    letters.take_while(fits).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_go_first_then_generics_and_the_methods_name_last() {
        let cpp = "rocksdb::lru_cache::LRUCacheShard<Key, Hash>::LRU_Remove(rocksdb::lru_cache::LRUHandle*)";
        let rust = "<svc::cache::Map<K,V,S> as svc::Store>::get::{{closure}}";
        for (name, width, short) in [
            (cpp, 60, "rocksdb::lru_cache::LRUCacheShard<Key, Hash>::LRU_Remove"),
            (cpp, 50, "rocksdb::lru_cache::LRUCacheShard::LRU_Remove"),
            (cpp, 30, "LRUCacheShard::LRU_Remove"),
            (cpp, 12, "LRU_Remove"),
            (cpp, 7, "…Remove"),
            (rust, 20, "svc::cache::Map::get"),
            ("Less::operator()(int, int) const", 20, "Less::operator()"),
            ("Log::operator<<(char const*)", 20, "Log::operator<<"),
            ("main.(*Cache).Hit", 13, "…(*Cache).Hit"),
            ("relax._omp_fn.0", 8, "relax"),
        ] {
            assert_eq!(shorten(name, width), short);
        }
    }

    #[test]
    fn two_names_never_become_one() {
        let list = "svc::handle, dashmap::DashMap<K, V, S>::_get, +2";
        assert_eq!(shorten(list, 40), "svc::handle, dashmap::DashMap::_get, +2");
        assert_eq!(shorten(list, 20), "handle, _get, +2");
        assert_eq!(shorten(list, 15), "svc::handle, +3");
        assert_eq!(shorten(list, 7), "handle");
    }

    #[test]
    fn any_text_fits_any_width() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces =
            ["a", "名", "::", "<", ">", "(", ")", ", ", "+1", "-", " as ", "operator", "."];
        for _ in 0..5000 {
            let text: String =
                (0..random.usize(..14)).filter_map(|_| random.choice(pieces)).collect();
            let width = random.usize(..12);
            assert!(display_width(&shorten(&text, width)) <= width, "{text}");
            assert!(display_width(&cut_middle(&text, width)) <= width, "{text}");
        }
    }
}
