//! Strips names of what changes between runs or builds.

use c2c_model::{FieldName, FieldPath};

/// Spells a field without its array indexes, since the element that a thread gets changes between
/// runs.
pub fn stable_field(name: &FieldName) -> Option<String> {
    let stable_path = |path: &FieldPath| {
        let mut path = FieldPath::new(stable(&path.object), path.steps.clone());
        path.forget_indexes();
        path
    };
    FieldName::of(name.paths().iter().map(stable_path)).map(|name| name.to_string())
}

/// Strips a symbol or a type's name of the lengths of arrays, of addresses, and of the suffixes
/// that a compiler gives to its copies of a function.
pub fn stable(name: &str) -> String {
    let suffixes = [".constprop", ".isra", ".part.", ".cold", ".llvm.", ".lto_priv", " [clone "];
    let end = suffixes.iter().filter_map(|suffix| {
        let (before, after) = name.split_once(suffix)?;
        // A method such as `Cache.cold_misses` has no suffix.
        let whole =
            suffix.ends_with(' ') || !after.starts_with(|c: char| c.is_alphabetic() || c == '_');
        whole.then_some(before.len())
    });
    let mut rest = name.get(..end.min().unwrap_or(name.len())).unwrap_or(name);
    let mut stable = String::new();
    while let Some(c) = rest.chars().next() {
        stable.push(c);
        rest = rest.strip_prefix(c).unwrap_or_default();
        if c == '[' {
            rest = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '*');
        } else if stable.ends_with("0x") {
            rest = rest.trim_start_matches(|c: char| c.is_ascii_hexdigit());
        }
    }
    stable
}

#[cfg(test)]
mod tests {
    use super::stable;

    #[test]
    fn names_lose_what_changes_between_runs_and_builds() {
        for (name, expected) in [
            ("[12]main.Job", "[]main.Job"),
            ("touch.constprop.0.isra.0", "touch"),
            ("Ring::push(int) [clone .cold]", "Ring::push(int)"),
            ("work.cold", "work"),
            ("Cache.cold_misses", "Cache.cold_misses"),
            ("Main$$Lambda/0x00007f3c.run", "Main$$Lambda/0x.run"),
            ("<[u8] as Hash>::hash", "<[u8] as Hash>::hash"),
        ] {
            assert_eq!(stable(name), expected);
        }
    }
}
