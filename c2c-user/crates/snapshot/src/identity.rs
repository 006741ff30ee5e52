//! What makes a finding the same one in another run or another build: its object, fields and
//! functions, and never an address or a line number.

use std::collections::{BTreeMap, BTreeSet};

use c2c_model::{FieldName, FieldPath};

use crate::{Access, Finding, Snapshot};

/// A name with a smaller share of a finding's evidence can be missed by the next run.
const MAIN_SHARE: f64 = 0.1;

#[derive(Debug)]
pub struct Identity {
    objects: BTreeSet<String>,
    fields: Names,
    functions: Names,
    label: String,
}

impl Identity {
    /// One for each finding, in order.
    pub fn all(snapshot: &Snapshot) -> Vec<Self> {
        let mut accesses = vec![Vec::new(); snapshot.findings.len()];
        for line in &snapshot.lines {
            if let Some(of_finding) = line.finding.and_then(|index| accesses.get_mut(index)) {
                of_finding.extend(&line.accesses);
            }
        }
        snapshot
            .findings
            .iter()
            .zip(accesses)
            .map(|(f, accesses)| Self::new(f, &accesses))
            .collect()
    }

    fn new(finding: &Finding, accesses: &[&Access]) -> Self {
        let objects = finding.objects.iter().map(|object| stable(object));
        let fields = Names::new(accesses, |access| stable_field(access.field_paths.as_ref()?));
        let functions = Names::new(accesses, |access| access.symbol.as_deref().map(stable));
        let mut label = match (&finding.object, finding.lines.first()) {
            (Some(object), _) => object.to_string(),
            (None, Some(line)) => format!("unnamed data at {line}"),
            (None, None) => "unnamed data".into(),
        };
        label.extend(fields.listed().map(|fields| format!(" ({fields})")));
        label.extend(functions.listed().map(|functions| format!(" in {functions}")));
        Self { objects: objects.collect(), fields, functions, label }
    }

    /// The finding in a few words.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// Without a name, a finding cannot be told from any other, and matches none.
    pub fn is_named(&self) -> bool {
        !(self.objects.is_empty() && self.fields.all.is_empty() && self.functions.all.is_empty())
    }

    /// Whether `other` is this finding again, with no new field or function that matters.
    pub fn covers(&self, other: &Self) -> bool {
        let neither = self.objects.is_empty() && other.objects.is_empty();
        (neither || !self.objects.is_disjoint(&other.objects))
            && self.is_named()
            && other.is_named()
            && other.fields.main.is_subset(&self.fields.all)
            && other.functions.main.is_subset(&self.functions.all)
    }
}

#[derive(Debug)]
struct Names {
    all: BTreeSet<String>,
    main: BTreeSet<String>,
}

impl Names {
    fn new(accesses: &[&Access], name: fn(&Access) -> Option<String>) -> Self {
        // Each source is weighed by itself: a writer that never stalls has watchpoint hits only.
        let sources: [fn(&Access) -> u64; 3] = [
            |access| if access.hardware.is_none() { access.samples } else { 0 },
            |access| if access.hardware.is_some() { access.samples } else { 0 },
            |access| access.watch_hits,
        ];
        let mut users = BTreeMap::<String, Vec<&Access>>::new();
        for access in accesses {
            if let Some(name) = name(access) {
                users.entry(name).or_default().push(access);
            }
        }
        let mut main = BTreeSet::new();
        for count in sources {
            let sum = |accesses: &[&Access]| accesses.iter().map(|a| count(a) as f64).sum::<f64>();
            let least = sum(accesses) * MAIN_SHARE;
            main.extend(users.iter().filter(|(_, own)| sum(own) > least).map(|(n, _)| n.clone()));
        }
        let all: BTreeSet<_> = users.into_keys().collect();
        // Where nothing stands out, an empty set would match anything.
        Self { main: if main.is_empty() { all.clone() } else { main }, all }
    }

    fn listed(&self) -> Option<String> {
        let mut names: Vec<_> = self.main.iter().take(3).map(String::as_str).collect();
        names.extend((self.main.len() > names.len()).then_some("..."));
        (!names.is_empty()).then(|| names.join(", "))
    }
}

/// Which element of an array a thread gets changes between runs.
fn stable_field(name: &FieldName) -> Option<String> {
    let stable_path = |path: &FieldPath| {
        let mut path = FieldPath::new(stable(&path.object), path.steps.clone());
        path.forget_indexes();
        path
    };
    FieldName::of(name.paths().iter().map(stable_path)).map(|name| name.to_string())
}

/// A symbol or a type's name without what changes between runs or builds: the lengths of arrays,
/// addresses, and the suffixes of a compiler's copies.
fn stable(name: &str) -> String {
    let suffixes = [".constprop", ".isra", ".part.", ".cold", ".llvm.", ".lto_priv", " [clone "];
    let end = suffixes.iter().filter_map(|suffix| {
        let (before, after) = name.split_once(suffix)?;
        // Not a method such as `Cache.cold_misses`.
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
