//! Joins the groups that names show to have one cause.

use c2c_analysis::{Group, JudgedLine, Site};
use c2c_model::{MemoryLine, Naming, Owner, Text, Verdict};
use rustc_hash::FxHashMap;

use crate::Line;
use crate::identity::{has_own_object, stable_field};

const MAX_OBJECTS: usize = 3;

/// What a finding is in. Lines that were pooled by their instruction may be in several objects,
/// which are then named together, worst first.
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
    /// With the lock's field, if the worst line is a lock's: one object can have several.
    Objects(Vec<Text>, Option<String>),
    /// For memory whose name, if it has one, is that of every lock of its kind.
    Instruction(Site, Owner),
}

pub fn merge<'a>(
    groups: Vec<Group<'a>>,
    built: &FxHashMap<MemoryLine, Line>,
    names: &dyn Naming,
) -> Vec<Group<'a>> {
    let mut merged: Vec<Group> = Vec::new();
    let mut index_of: FxHashMap<(Verdict, Cause), usize> = FxHashMap::default();
    for group in groups {
        let Some(worst) = group.lines.first().map(|line| line.id) else { continue };
        let lines = || group.lines.iter().filter_map(|line| built.get(&line.id));
        let objects = objects(lines());
        let causes = if has_own_object(&objects, lines()) {
            vec![Cause::Objects(objects, lines().next().and_then(lock))]
        } else {
            let sites = group.sites.iter().filter(|site| site.name(names).is_particular());
            sites.map(|site| Cause::Instruction(site.clone(), worst.owner)).collect()
        };
        let keys: Vec<_> = causes.into_iter().map(|cause| (group.cost.verdict(), cause)).collect();
        let index =
            keys.iter().filter_map(|key| index_of.get(key).copied()).min().unwrap_or(merged.len());
        match merged.get_mut(index) {
            Some(earlier) => earlier.absorb(group),
            None => merged.push(group),
        }
        for key in keys {
            index_of.entry(key).or_insert(index);
        }
    }
    merged.iter_mut().for_each(|group| group.lines.sort_by(JudgedLine::worst_first));
    merged.sort_by(Group::worst_first);
    merged
}

/// The field of a line whose busiest access is a lock's.
fn lock(line: &Line) -> Option<String> {
    let busiest = line.accesses.iter().max_by_key(|it| (it.samples, it.watch_hits))?;
    stable_field(busiest.field_paths.as_ref().filter(|_| busiest.in_lock)?)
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
