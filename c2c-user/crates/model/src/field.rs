//! The names of fields, as data. They become text only when they are shown.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Text;

/// An access to more fields than this is named by what they are all part of.
const MAX_LISTED: usize = 4;

/// The way to one field, from the variable or the type that holds it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct FieldPath {
    pub object: Text,
    /// Whether the object is the block in which a smart pointer keeps its counts.
    pub counts_references: bool,
    pub steps: Vec<FieldStep>,
    /// The field's type as it was declared, if that has a name.
    pub declared_type: Option<Text>,
    pub bytes: Option<u64>,
}

/// One step from an object towards one of its fields.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum FieldStep {
    Member(Text),
    /// An element of an array, with its index if that is known.
    Index(Option<u64>),
    /// Bytes from the start of an object whose type is unknown.
    Offset(u64),
}

impl FieldPath {
    pub fn new(object: impl Into<Text>, steps: impl IntoIterator<Item = FieldStep>) -> Self {
        Self { object: object.into(), steps: steps.into_iter().collect(), ..Self::default() }
    }

    pub fn members(&self) -> impl DoubleEndedIterator<Item = &Text> {
        self.steps.iter().filter_map(|step| match step {
            FieldStep::Member(name) => Some(name),
            FieldStep::Index(_) | FieldStep::Offset(_) => None,
        })
    }

    pub fn forget_indexes(&mut self) {
        for step in &mut self.steps {
            if let FieldStep::Index(index) = step {
                *index = None;
            }
        }
    }
}

/// What lies in some bytes: one field, or several, as with bit fields or a wide access.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
// It is a thin pointer, since a large report has one in each of its many accesses.
pub struct FieldName(pub Arc<Vec<FieldPath>>);

impl FieldName {
    /// Joins some paths into one name. Returns `None` if there is no path.
    pub fn of(all: impl IntoIterator<Item = FieldPath>) -> Option<Self> {
        let mut paths: Vec<FieldPath> = Vec::new();
        for path in all {
            if !paths.iter().any(|it| it.object == path.object && it.steps == path.steps) {
                paths.push(path);
            }
        }
        let first = paths.first()?;
        let whole = common_steps(&paths).and_then(|steps| {
            let (counts_references, object) = (first.counts_references, first.object.clone());
            let around =
                || FieldPath { counts_references, ..FieldPath::new(object, steps.to_vec()) };
            let listed = paths.iter().find(|path| path.steps == steps).cloned();
            listed.or_else(|| (paths.len() > MAX_LISTED).then(around))
        });
        Some(Self(Arc::new(whole.map_or(paths, |whole| vec![whole]))))
    }

    pub fn paths(&self) -> &[FieldPath] {
        &self.0
    }

    /// Returns the name in full, and then ever shorter parts of it. Each keeps the steps that tell
    /// it from its `neighbours`.
    pub fn spellings<'a>(&self, neighbours: impl IntoIterator<Item = &'a Self>) -> Vec<String> {
        let mut spellings = vec![self.to_string()];
        let (Some(own), Some(steps)) = (self.0.first(), common_steps(&self.0)) else {
            return spellings;
        };
        let others = neighbours.into_iter().filter(|it| *it != self).filter_map(|it| it.0.first());
        let shared =
            |other: &FieldPath| steps.iter().zip(&other.steps).take_while(|(a, b)| a == b).count();
        let (alike, foreign): (Vec<_>, Vec<_>) = others.partition(|it| it.object == own.object);
        if foreign.iter().any(|other| shared(other) > 0) {
            return spellings;
        }
        let forks = || alike.iter().map(|other| shared(other));
        let index = steps.iter().position(|step| matches!(step, FieldStep::Index(_)));
        let first = match self.0.len() {
            1 => forks().chain(index).min().unwrap_or(0),
            _ => forks().chain(index).min().unwrap_or(steps.len()),
        };
        let ends = (0..=first).map(|start| self.steps_from(start));
        let last = forks().chain(index).max().unwrap_or(first);
        let cut = (last + 1..steps.len()).rev().filter(|_| self.0.len() == 1);
        let middles = cut.map(|end| spell(&steps[first..end]));
        let is_whole = |it: &String| !it.is_empty() && !it.starts_with('+');
        let shorter = ends.chain(middles).filter(is_whole);
        spellings.extend(shorter.map(|it| it.trim_start_matches('.').into()));
        spellings
    }

    /// Spells the steps of paths that have one object, leaving out the first `start` of them.
    fn steps_from(&self, start: usize) -> String {
        let common = common_steps(&self.0).unwrap_or_default();
        let text = spell(common.iter().skip(start));
        let rests = || self.0.iter().map(|path| &path.steps[common.len()..]);
        let members = rests().map(|rest| match rest {
            [FieldStep::Member(name), deeper @ ..] => Some(format!("{name}{}", spell(deeper))),
            _ => None,
        });
        match members.collect::<Option<Vec<_>>>() {
            _ if self.0.len() == 1 => text,
            Some(members) => format!("{text}.{{{}}}", members.join(",")),
            None => format!("{text}{{{}}}", rests().map(spell).collect::<Vec<_>>().join(",")),
        }
    }
}

/// Returns the steps that all paths start with, or `None` if they are in different objects.
fn common_steps(paths: &[FieldPath]) -> Option<&[FieldStep]> {
    let first = paths.first()?;
    paths.iter().try_fold(&first.steps[..], |common, path| {
        let shared = common.iter().zip(&path.steps).take_while(|(a, b)| a == b).count();
        (path.object == first.object).then(|| &common[..shared])
    })
}

fn spell<'a>(steps: impl IntoIterator<Item = &'a FieldStep>) -> String {
    steps.into_iter().map(FieldStep::to_string).collect()
}

impl fmt::Display for FieldStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Member(name) => write!(f, ".{name}"),
            Self::Index(Some(index)) => write!(f, "[{index}]"),
            Self::Index(None) => write!(f, "[]"),
            Self::Offset(bytes) => write!(f, "+{bytes}"),
        }
    }
}

/// Writes a name such as `Config.limit`, or `Flags.{ready,busy}` for several fields.
impl fmt::Display for FieldName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((first, _)) = self.0.first().zip(common_steps(&self.0)) {
            return write!(f, "{}{}", first.object, self.steps_from(0));
        }
        let paths = self.0.iter().map(|path| format!("{}{}", path.object, spell(&path.steps)));
        write!(f, "{{{}}}", paths.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(name: &str) -> FieldStep {
        FieldStep::Member(name.into())
    }

    fn spellings(paths: impl IntoIterator<Item = FieldPath>) -> Vec<String> {
        FieldName::of(paths).unwrap().spellings([])
    }

    #[test]
    fn a_short_name_is_the_part_that_tells_fields_apart() {
        let name = |object, members: &[&str]| {
            FieldName::of([FieldPath::new(object, members.iter().copied().map(member))]).unwrap()
        };
        let shortest = |own: FieldName, other| own.spellings([&own, &other]).pop().unwrap();
        assert_eq!(shortest(name("Local", &["epoch", "data"]), name("Local", &["pins"])), "epoch");
        assert_eq!(shortest(name("Box", &["min", "x"]), name("Box", &["min", "y"])), "x");
        assert_eq!(shortest(name("left", &["hits"]), name("right", &["hits"])), "left.hits");
    }

    #[test]
    fn several_fields_share_what_they_have_in_common() {
        let flag = |name| FieldPath::new("Job", [member("flags"), member(name)]);
        assert_eq!(
            spellings(["a", "b", "a"].map(flag)),
            ["Job.flags.{a,b}", "flags.{a,b}", "{a,b}"]
        );
        assert_eq!(spellings(["a", "b", "c", "d", "e"].map(flag)), ["Job.flags", "flags"]);
        assert_eq!(
            spellings(["hits", "misses"].map(|name| FieldPath::new(name, []))),
            ["{hits,misses}"]
        );
    }

    #[test]
    fn a_name_is_shortened_by_whole_steps_and_keeps_its_index() {
        let steps = [member("slots"), FieldStep::Index(Some(3)), member("n")];
        assert_eq!(
            spellings([FieldPath::new("Map<a.K, [u8; 4]>", steps)]),
            ["Map<a.K, [u8; 4]>.slots[3].n", "slots[3].n", "[3].n", "[3]"]
        );
        assert_eq!(spellings([FieldPath::new("table", [FieldStep::Offset(8)])]), ["table+8"]);
    }
}
