//! Joins the groups that names show to have one cause.

use c2c_analysis::Evidence;
use c2c_model::{NameTable, Owner, Site, Text, Verdict};
use c2c_report::Line;
use c2c_report::identity::{has_own_object, stable_field};
use rustc_hash::FxHashMap;

use crate::group::{self, Group};

const MAX_OBJECTS: usize = 3;

/// Returns what a finding is in. Lines that were pooled by their instruction may be in several
/// objects, which are then named together, worst first.
pub fn objects<'a>(lines: impl Iterator<Item = &'a Line>) -> Vec<Text> {
    let mut objects = Vec::new();
    for line in lines {
        if objects.len() < MAX_OBJECTS {
            let new: Vec<_> =
                line.objects.iter().filter(|it| !objects.contains(*it)).cloned().collect();
            objects.extend(new);
        }
    }
    objects
}

/// What makes two groups with one verdict the same finding.
#[derive(PartialEq, Eq, Hash)]
enum Cause {
    /// They are in the same objects. One object can have several locks, so if the worst line is a
    /// lock's, its field has to be the same too.
    Objects(Vec<Text>, Option<String>),
    /// One instruction reaches both, in memory that has no name, or only that of every lock of its
    /// kind.
    Instruction(Site, Owner),
}

/// Returns the groups that are left, worst first. Their lines must have their names.
pub fn join(groups: Vec<Group>, evidence: &Evidence, names: &NameTable) -> Vec<Group> {
    let mut joined: Vec<Group> = Vec::new();
    let mut index_of: FxHashMap<(Verdict, Cause), usize> = FxHashMap::default();
    for group in groups {
        let lines = || group.lines.iter().map(|index| &evidence.lines[*index].line);
        let objects = objects(lines());
        let causes = match group.lines.first().map(|index| &evidence.lines[*index]) {
            _ if group.undivided(&evidence.summary.findings).is_some() => Vec::new(),
            None => continue,
            Some(worst) if has_own_object(&objects, lines()) => {
                vec![Cause::Objects(objects, lock(&worst.line))]
            }
            Some(worst) => {
                let sites =
                    group.sites.iter().filter(|it| names.name(it.code.as_ref()).is_particular());
                sites.map(|site| Cause::Instruction(site.clone(), worst.id.owner)).collect()
            }
        };
        let keys: Vec<_> = causes.into_iter().map(|cause| (group.verdict(), cause)).collect();
        let index =
            keys.iter().filter_map(|key| index_of.get(key).copied()).min().unwrap_or(joined.len());
        match joined.get_mut(index) {
            Some(earlier) => earlier.absorb(group),
            None => joined.push(group),
        }
        for key in keys {
            index_of.entry(key).or_insert(index);
        }
    }
    group::sort(&mut joined, &evidence.lines);
    joined
}

/// Returns the field of a line whose busiest access is a lock's.
fn lock(line: &Line) -> Option<String> {
    let busiest = line.accesses.iter().max_by_key(|it| (it.samples, it.watch_hits))?;
    stable_field(busiest.field.as_ref().filter(|_| busiest.in_lock)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_object_of_a_finding_is_named_once() {
        let line = |names: &[&str]| Line {
            objects: names.iter().map(|&it| it.into()).collect(),
            ..Line::default()
        };
        let lines = [line(&["RawRwLock"]), line(&["RawRwLock", "shards"]), line(&["Map<K, V>"])];
        assert_eq!(objects(lines.iter()), ["RawRwLock", "shards", "Map<K, V>"].map(Text::from));
    }
}
