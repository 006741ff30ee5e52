//! One process's mappings, as they were at any time.

use std::ops::Range;
use std::sync::Arc;

use super::spans::{Span, Spans};
use crate::{Address, Mapping, Time};

/// So many spans take too little room to be worth checking.
const FEW_SPANS: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Space {
    current: Spans,
    /// With the time at which each was replaced, in that order.
    replaced: Vec<(Time, Span)>,
    /// How many spans were left when they were last checked.
    checked: usize,
}

impl Space {
    pub fn forked(&self) -> Self {
        Self { current: self.current.clone(), replaced: Vec::new(), checked: self.checked }
    }

    /// Nothing reports an unmapping, so a span lasts until another covers it, or a check.
    pub fn map(&mut self, mapping: Arc<Mapping>, time: Time) {
        let (start, end) = (mapping.start, mapping.end);
        if start >= end {
            return;
        }
        let covered = self.current.remove(start..end);
        let below = covered.first().filter(|old| old.start < start);
        let above = covered.last().filter(|old| old.end > end);
        // A heap that grows is the same memory as before. With no history, its lookups stay quick.
        let is_same = |old: &Span| old.mapping.is_same_memory(&mapping);
        let unchanged_since =
            covered.iter().map(|old| old.since).max().filter(|_| covered.iter().all(is_same));
        let spans = [
            below.map(|old| Span { end: start, ..old.clone() }),
            Some(Span { start, end, since: unchanged_since.unwrap_or(time), mapping }),
            above.map(|old| Span { start: end, ..old.clone() }),
        ];
        spans.into_iter().flatten().for_each(|span| self.current.insert(span));
        if unchanged_since.is_none() {
            self.replaced.extend(covered.into_iter().map(|old| (time, old)));
        }
    }

    pub fn needs_check(&self) -> bool {
        self.current.len() > FEW_SPANS + 2 * self.checked
    }

    /// Ends the spans that overlap none of `mapped`, which is in order.
    pub fn check(&mut self, mapped: &[Range<Address>], time: Time) {
        let is_mapped = |span: &Span| {
            let next = mapped.get(mapped.partition_point(|range| range.end <= span.start));
            next.is_some_and(|range| range.start < span.end)
        };
        let gone: Vec<_> = self.current.iter().filter(|span| !is_mapped(span)).cloned().collect();
        for span in gone {
            self.current.remove(span.start..span.end);
            self.replaced.push((time, span));
        }
        self.checked = self.current.len();
    }

    #[inline(always)]
    pub fn at(&self, address: Address, time: Time) -> Option<&Arc<Mapping>> {
        let current = self.last_at(address);
        if let Some(current) = current.filter(|span| span.since <= time) {
            return Some(&current.mapping);
        }
        self.earlier(address, time, current)
    }

    #[inline(always)]
    pub(super) fn last_at(&self, address: Address) -> Option<&Span> {
        self.current.nearest_below(address).filter(|span| address < span.end)
    }

    #[cold]
    fn earlier<'a>(
        &'a self,
        address: Address,
        time: Time,
        current: Option<&'a Span>,
    ) -> Option<&'a Arc<Mapping>> {
        // Only a check ends a span without putting another in its place.
        if current.is_none() && self.checked == 0 {
            return None;
        }
        let gone = self.replaced.partition_point(|(until, _)| *until <= time);
        let holds = |span: &&Span| (span.start..span.end).contains(&address);
        let earlier = self.replaced.iter().skip(gone).map(|(_, span)| span).find(holds);
        earlier.or(current).map(|span| &span.mapping)
    }

    /// The nearest executable file mapping below an address: a global's own code.
    pub fn image_below(&self, address: Address) -> Option<&Arc<Mapping>> {
        // An ELF image has only a few segments between its code and the end of its data.
        let next = |span: &&Span| self.current.nearest_below(Address(span.start.0.checked_sub(1)?));
        std::iter::successors(self.current.nearest_below(address), next)
            .take(16)
            .map(|span| &span.mapping)
            .find(|mapping| mapping.executable && mapping.file().is_some())
    }

    pub fn mappings(&self) -> impl Iterator<Item = &Arc<Mapping>> {
        self.current.iter().map(|span| &span.mapping)
    }

    pub fn forget_before(&mut self, time: Time) {
        self.replaced.retain(|(until, _)| *until >= time);
    }
}
