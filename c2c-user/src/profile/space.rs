//! One process's mappings, as they were at any time.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{Address, Mapping, Time};

/// The part of a mapping that no later one covers.
#[derive(Clone, Debug)]
struct Span {
    start: Address,
    end: Address,
    since: Time,
    mapping: Arc<Mapping>,
}

#[derive(Clone, Debug, Default)]
pub struct Space {
    /// By start. A forked child shares its parent's until one of them maps something.
    current: Arc<BTreeMap<Address, Span>>,
    /// With the time at which each was replaced, in that order.
    replaced: Vec<(Time, Span)>,
}

impl Space {
    pub fn forked(&self) -> Self {
        Self { current: Arc::clone(&self.current), replaced: Vec::new() }
    }

    /// Nothing reports an unmapping, so a span lasts until another covers it.
    pub fn map(&mut self, mapping: Arc<Mapping>, time: Time) {
        let (start, end) = (mapping.start, mapping.end);
        if start >= end {
            return;
        }
        let current = Arc::make_mut(&mut self.current);
        while let Some((&key, _)) =
            current.range(..end).next_back().filter(|(_, old)| old.end > start)
        {
            let Some(old) = current.remove(&key) else { break };
            if old.start < start {
                current.insert(old.start, Span { end: start, ..old.clone() });
            }
            if old.end > end {
                current.insert(end, Span { start: end, ..old.clone() });
            }
            self.replaced.push((time, old));
        }
        current.insert(start, Span { start, end, since: time, mapping });
    }

    pub fn at(&self, address: Address, time: Time) -> Option<&Arc<Mapping>> {
        let holds = |span: &&Span| (span.start..span.end).contains(&address);
        let current =
            self.current.range(..=address).next_back().map(|(_, span)| span).filter(holds)?;
        if current.since <= time {
            return Some(&current.mapping);
        }
        let gone = self.replaced.partition_point(|(until, _)| *until <= time);
        let earlier = self.replaced.iter().skip(gone).map(|(_, span)| span).find(holds);
        Some(&earlier.unwrap_or(current).mapping)
    }

    /// The nearest executable file mapping below an address: a global's own code.
    pub fn image_below(&self, address: Address) -> Option<&Arc<Mapping>> {
        // An ELF image has only a few segments between its code and the end of its data.
        let below = self.current.range(..=address).rev().take(16).map(|(_, span)| &span.mapping);
        below.into_iter().find(|mapping| mapping.executable && mapping.file().is_some())
    }

    pub fn mappings(&self) -> impl Iterator<Item = &Arc<Mapping>> {
        self.current.values().map(|span| &span.mapping)
    }

    pub fn forget_before(&mut self, time: Time) {
        self.replaced.retain(|(until, _)| *until >= time);
    }
}
