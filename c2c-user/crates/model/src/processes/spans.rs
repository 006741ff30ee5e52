//! Keeps ranges of addresses that do not overlap, in order.
//!
//! They are kept in short sorted runs. A tree is slower to search, which every sample needs, and
//! one long run is too slow to insert into once a process has tens of thousands of mappings.

use std::ops::Range;
use std::sync::Arc;

use crate::{Address, Generation, Mapping, Time};

const MAX_RUN: usize = 256;

/// The part of a mapping that no later one covers.
#[derive(Clone, Debug)]
pub struct Span {
    pub start: Address,
    pub end: Address,
    pub since: Time,
    pub generation: Generation,
    pub mapping: Arc<Mapping>,
}

/// The spans of one address space. A clone shares each run until one of the two changes it.
#[derive(Clone, Debug, Default)]
pub struct Spans {
    /// The runs, each with the start of its first span. None is empty.
    runs: Vec<(Address, Arc<Vec<Span>>)>,
}

impl Spans {
    pub fn len(&self) -> usize {
        self.runs.iter().map(|(_, run)| run.len()).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Span> {
        self.runs.iter().flat_map(|(_, run)| run.iter())
    }

    /// Returns the last span that starts at or below an address.
    #[inline(always)]
    pub fn nearest_below(&self, address: Address) -> Option<&Span> {
        let (_, run) = self.runs.get(self.run_for(address))?;
        run.get(run.partition_point(|span| span.start <= address).checked_sub(1)?)
    }

    /// Inserts a span, which must overlap no other.
    pub fn insert(&mut self, span: Span) {
        let index = self.run_for(span.start);
        let Some((start, run)) = self.runs.get_mut(index) else {
            return self.runs.push((span.start, Arc::new(vec![span])));
        };
        *start = span.start.min(*start);
        let run = Arc::make_mut(run);
        run.insert(run.partition_point(|it| it.start < span.start), span);
        if run.len() > MAX_RUN {
            let upper = run.split_off(MAX_RUN / 2);
            self.runs.insert(index + 1, (upper[0].start, Arc::new(upper)));
        }
    }

    /// Takes out the spans that overlap a range, and returns them in order.
    pub fn remove(&mut self, range: Range<Address>) -> Vec<Span> {
        let mut removed = Vec::new();
        let last = Address(range.end.0.saturating_sub(1));
        while let Some(start) =
            self.nearest_below(last).filter(|it| it.end > range.start).map(|it| it.start)
        {
            let index = self.run_for(start);
            let run = Arc::make_mut(&mut self.runs[index].1);
            removed.push(run.remove(run.partition_point(|it| it.start < start)));
            match run.first().map(|first| first.start) {
                Some(first) => self.runs[index].0 = first,
                None => drop(self.runs.remove(index)),
            }
        }
        removed.reverse();
        removed
    }

    #[inline(always)]
    fn run_for(&self, address: Address) -> usize {
        self.runs.partition_point(|(start, _)| *start <= address).saturating_sub(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Memory;

    #[test]
    fn thousands_of_spans_behave_as_one_sorted_list() {
        let (start, end, memory) = (Address(0), Address(0), Memory::Heap);
        let mapping =
            Arc::new(Mapping { start, end, offset: 0, shared: false, executable: false, memory });
        let (mut spans, mut list) = (Spans::default(), Vec::<Range<Address>>::new());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let start = Address(random.u64(..100_000));
            let end = start.plus(if random.u8(..) == 0 { 20_000 } else { random.u64(1..40) });
            let overlapping: Vec<_> =
                list.extract_if(.., |it| it.start < end && it.end > start).collect();
            let removed = spans.remove(start..end);
            assert_eq!(Vec::from_iter(removed.iter().map(|it| it.start..it.end)), overlapping);
            list.insert(list.partition_point(|it| it.start < start), start..end);
            let (since, generation) = Default::default();
            spans.insert(Span { start, end, since, generation, mapping: Arc::clone(&mapping) });
            let probe = Address(random.u64(..100_000));
            let expected = list.iter().map(|it| it.start).rfind(|start| *start <= probe);
            assert_eq!(spans.nearest_below(probe).map(|it| it.start), expected);
        }
        assert!(spans.runs.len() > 2 && spans.iter().map(|it| it.start..it.end).eq(list));
    }
}
