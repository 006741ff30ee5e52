//! Joins the groups that names show to have one cause.

use c2c_analysis::{Group, JudgedLine, Site};
use c2c_model::{MemoryLine, Owner, Text, Verdict};
use rustc_hash::FxHashMap;

use crate::Line;

const MOST_OBJECTS: usize = 3;

/// What a finding is in. Lines that were pooled by their instruction may be in several objects,
/// which are then named together, worst first.
pub fn objects<'a>(lines: impl Iterator<Item = &'a Line>) -> Vec<Text> {
    let mut objects = Vec::new();
    for line in lines {
        if objects.len() < MOST_OBJECTS {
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
    Objects(Vec<Text>),
    /// For memory that has no name.
    Instruction(Site, Owner),
}

pub fn merge<'a>(groups: Vec<Group<'a>>, built: &FxHashMap<MemoryLine, Line>) -> Vec<Group<'a>> {
    let mut merged: Vec<Group> = Vec::new();
    let mut index_of: FxHashMap<(Verdict, Cause), usize> = FxHashMap::default();
    for group in groups {
        let Some(worst) = group.lines.first().map(|line| line.id) else { continue };
        let causes = match objects(group.lines.iter().filter_map(|line| built.get(&line.id))) {
            objects if !objects.is_empty() => vec![Cause::Objects(objects)],
            _ => group
                .sites
                .iter()
                .map(|site| Cause::Instruction(site.clone(), worst.owner))
                .collect(),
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
