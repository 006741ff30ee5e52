//! One process's mappings, as they were at any time.

use std::ops::Range;
use std::sync::Arc;

use super::spans::{Span, Spans};
use crate::{Address, Generation, Mapping, Time};

/// This many spans take too little room to be worth checking.
const FEW_SPANS: usize = 256;

/// The mappings of one process, with those that they replaced.
#[derive(Clone, Debug, Default)]
pub struct AddressSpace {
    current: Spans,
    /// The earlier spans, each with the time at which it was replaced, in that order.
    replaced: Vec<(Time, Span)>,
    /// How many spans were left when they were last checked.
    checked: usize,
    last_generation: Generation,
    /// How often the code of a file has been mapped or has lost its place, and when that last was.
    code_changes: (u32, Time),
}

impl AddressSpace {
    pub fn forked(&self) -> Self {
        Self { current: self.current.clone(), replaced: Vec::new(), ..*self }
    }

    /// Adds a mapping. Nothing reports an unmapping, so a span lasts until another covers it, or a
    /// check finds it gone.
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
        let since = unchanged_since.unwrap_or(time);
        let parts = self.generations(&mapping, &covered).into_iter().map(|(part, generation)| {
            Span { start: part.start, end: part.end, since, generation, mapping: mapping.clone() }
        });
        let rests = [
            below.map(|old| Span { end: start, ..old.clone() }),
            above.map(|old| Span { start: end, ..old.clone() }),
        ];
        parts.chain(rests.into_iter().flatten()).for_each(|span| self.current.insert(span));
        if unchanged_since.is_none() {
            if mapping.is_code_of_file() || covered.iter().any(|it| it.mapping.is_code_of_file()) {
                self.code_changes = (self.code_changes.0.wrapping_add(1), time);
            }
            self.replaced.extend(covered.into_iter().map(|old| (time, old)));
        }
    }

    /// Returns the parts of a new mapping, each with its generation. A file's memory is new, and so
    /// is what takes a file's place, as a library's zeroed data does. The kernel reports
    /// neighbouring mappings as one, so the same record can also cover memory that stays as it was.
    fn generations(
        &mut self,
        new: &Mapping,
        covered: &[Span],
    ) -> Vec<(Range<Address>, Generation)> {
        self.last_generation = self.last_generation.next();
        let fresh = self.last_generation;
        let of_gaps = if new.file().is_some() { fresh } else { Generation::default() };
        let ends = covered.iter().flat_map(|old| {
            let kept = if old.mapping.holds_same_data(new) { old.generation } else { fresh };
            [(old.start, of_gaps), (old.end.min(new.end), kept)]
        });
        let mut parts: Vec<(Range<Address>, Generation)> = Vec::new();
        for (end, generation) in ends.chain([(new.end, of_gaps)]) {
            let start = parts.last().map_or(new.start, |(part, _)| part.end);
            match parts.last_mut() {
                _ if end <= start => {}
                Some((part, its)) if *its == generation => part.end = end,
                _ => parts.push((start..end, generation)),
            }
        }
        parts
    }

    /// Returns a number that differs between two times if a code address may mean something else at
    /// each.
    pub fn code_version(&self, time: Time) -> u32 {
        let (count, last) = self.code_changes;
        count.wrapping_sub((time < last).into())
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
        self.span_at(address, time).map(|span| &span.mapping)
    }

    #[inline(always)]
    pub(super) fn span_at(&self, address: Address, time: Time) -> Option<&Span> {
        let current = self.last_at(address);
        current.filter(|span| span.since <= time).or_else(|| self.earlier(address, time, current))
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
    ) -> Option<&'a Span> {
        // Only a check ends a span without putting another in its place.
        if current.is_none() && self.checked == 0 {
            return None;
        }
        let gone = self.replaced.partition_point(|(until, _)| *until <= time);
        let holds = |span: &&Span| (span.start..span.end).contains(&address);
        let earlier = self.replaced.iter().skip(gone).map(|(_, span)| span).find(holds);
        earlier.or(current)
    }

    /// Returns the nearest executable file mapping below an address at that time. For a global
    /// variable, that is the code of its own file.
    pub fn image_below<'a>(&'a self, address: Address, time: Time) -> Option<&'a Arc<Mapping>> {
        let at_or_below = |address| {
            let nearest = || self.span_at(self.current.nearest_below(address)?.start, time);
            self.span_at(address, time).or_else(nearest)
        };
        // Code may still be listed when another file has taken the place of its data.
        let files = |code: &'a Mapping| code.file().zip(self.at(address, time)?.file());
        let is_its_own = |code: &&'a Arc<Mapping>| {
            files(code).is_none_or(|(a, b)| a.id.inode == b.id.inode || a.path == b.path)
        };
        // An ELF image has only a few segments between its code and the end of its data.
        let next = |span: &&Span| at_or_below(Address(span.start.0.checked_sub(1)?));
        std::iter::successors(at_or_below(address), next)
            .take(16)
            .map(|span| &span.mapping)
            .find(|mapping| mapping.is_code_of_file())
            .filter(is_its_own)
    }

    pub(super) fn spans(&self) -> impl Iterator<Item = &Span> {
        self.current.iter()
    }

    pub fn forget_before(&mut self, time: Time) {
        self.replaced.retain(|(until, _)| *until >= time);
    }
}
