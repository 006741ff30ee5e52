//! One kind of name in a finding, such as its fields, each with its weight.

use std::collections::BTreeMap;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::{Access, Line};

/// A name with a smaller share of a finding's evidence can be missed by the next run.
const MAIN_SHARE: f64 = 0.1;

/// The names of one kind that a finding has, with the weight of each.
#[derive(Debug)]
pub struct WeightedNames(BTreeMap<String, NameWeight>);

#[derive(Debug)]
struct NameWeight {
    is_main: bool,
    /// Its share of the finding's timer samples.
    share: f64,
}

/// The numbers of timer samples, hardware samples and watchpoint hits. Each source is weighed by
/// itself, because a writer that never stalls has only hits.
#[derive(Clone, Copy, Default)]
struct SourceCounts([f64; 3]);

impl SourceCounts {
    fn of(access: &Access) -> Self {
        let (samples, hits) = (access.samples as f64, access.watch_hits as f64);
        Self(if access.hardware.is_none() { [samples, 0.0, hits] } else { [0.0, samples, hits] })
    }

    fn add(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, count)| *sum += count);
    }

    fn are_much_of(self, all: Self) -> bool {
        self.0.into_iter().zip(all.0).any(|(own, all)| own > all * MAIN_SHARE)
    }
}

/// The total of some accesses with the same names. A hot line has thousands, which differ only in
/// their thread or CPU.
pub struct AccessGroup<'a> {
    access: &'a Access,
    counts: SourceCounts,
}

impl<'a> AccessGroup<'a> {
    pub fn all(lines: &[&'a Line]) -> Vec<Self> {
        let mut uses = FxHashMap::default();
        let runs =
            lines.iter().flat_map(|line| line.accesses.chunk_by(|a, b| names(a) == names(b)));
        for alike in runs {
            let mut by_kind: [Option<Self>; 2] = [None, None];
            for access in alike {
                let empty = Self { access, counts: SourceCounts::default() };
                let sum = by_kind[usize::from(access.writes())].get_or_insert(empty);
                sum.counts.add(SourceCounts::of(access));
            }
            for new in by_kind.into_iter().flatten() {
                uses.entry((new.writes(), names(new.access)))
                    .and_modify(|sum: &mut Self| sum.counts.add(new.counts))
                    .or_insert(new);
            }
        }
        uses.into_values().collect()
    }

    pub fn writes(&self) -> bool {
        self.access.writes()
    }
}

fn names(access: &Access) -> impl Eq + Hash {
    let Access { field, symbol, object_file, code_offset, inlined_into, via, callers, .. } = access;
    (field, symbol, object_file, code_offset, inlined_into, via, callers)
}

impl WeightedNames {
    pub fn new<'a>(
        uses: impl IntoIterator<Item = &'a AccessGroup<'a>>,
        name: impl Fn(&Access) -> Option<String>,
    ) -> Self {
        let (mut all, mut named) = (SourceCounts::default(), SourceCounts::default());
        let mut by_name = BTreeMap::<String, SourceCounts>::new();
        for &AccessGroup { access, counts } in uses {
            all.add(counts);
            if let Some(name) = name(access) {
                named.add(counts);
                by_name.entry(name).or_default().add(counts);
            }
        }
        // Many small names can matter together.
        let all_are_main =
            named.are_much_of(all) && !by_name.values().any(|it| it.are_much_of(all));
        let weight = |own: SourceCounts| NameWeight {
            is_main: all_are_main || own.are_much_of(all),
            share: own.0[0] / all.0[0].max(1.0),
        };
        Self(by_name.into_iter().map(|(name, own)| (name, weight(own))).collect())
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Returns the main names, in alphabetical order.
    pub fn main(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, weight)| weight.is_main).map(|(name, _)| name.as_str())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_main(&self) -> bool {
        self.main().next().is_some()
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Returns the share of the finding's timer samples that is at names which are not `known`.
    pub fn share_beyond(&self, known: impl Fn(&str) -> bool) -> f64 {
        let new = self.0.iter().filter(|(name, _)| !known(name));
        new.fold(0.0, |sum, (_, weight)| sum + weight.share)
    }

    /// Lists the first three main names, if there are any.
    pub fn listed(&self) -> Option<String> {
        let mut names: Vec<_> = self.main().take(4).collect();
        names.get_mut(3).into_iter().for_each(|fourth| *fourth = "...");
        (!names.is_empty()).then(|| names.join(", "))
    }
}
