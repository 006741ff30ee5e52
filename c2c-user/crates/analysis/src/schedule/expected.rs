//! The accesses that samples have shown on a line. A visit that misses them was looking in the
//! wrong place or at the wrong time, so its quiet says nothing of the line.

use std::cmp::Reverse;

use c2c_model::{Address, ByteSet, Cpu, Hit, LineSize, RecentSample, Tid, Watched, Window, Word};

use super::candidate::Candidate;
use super::recent::RecentSamples;

/// A thread whose latest samples, so many in a row, are all on one word is still using that word.
const STEADY_SAMPLES: usize = 4;

/// The accesses that a visit has to catch, if it is to clear its line.
#[derive(Debug)]
pub struct ExpectedAccesses {
    size: LineSize,
    /// The instruction and the word of the sample that the visit follows up.
    sampled: (Address, Word),
    /// The threads that keep using one word of the line.
    steady: Vec<(Tid, Cpu, Word)>,
}

impl ExpectedAccesses {
    pub fn of(candidate: &Candidate, recent: &RecentSamples) -> Self {
        let size = candidate.profile.line_size();
        let word =
            |it: &RecentSample| candidate.address_in(it).and(it.address).map(|it| size.word_of(it));
        let steady = recent.running.chunk_by(|a, b| a.cpu == b.cpu).filter_map(|samples| {
            let last = samples.iter().max_by_key(|it| it.time)?;
            let (used, mut latest) = (word(last)?, samples.to_vec());
            latest.sort_by_key(|it| Reverse(it.time));
            let is_steady = latest.get(..STEADY_SAMPLES)?.iter().all(|it| word(it) == Some(used));
            is_steady.then_some((last.tid, last.cpu, used))
        });
        let sampled = (candidate.sample.code, size.word_of(candidate.address));
        Self { size, sampled, steady: steady.collect() }
    }

    /// Returns whether the windows of a visit caught the sampled access, and each steady one that
    /// they watched.
    pub fn is_met_by(&self, windows: &[Window]) -> bool {
        let hits = || windows.iter().flat_map(|window| &window.hits);
        let (code, word) = self.sampled;
        let is_sampled = |hit: &Hit| {
            let offset = self.size.offset_of(hit.operand.address).cast_signed();
            hit.code == code || ByteSet::at(offset, hit.operand.size).overlaps(word.into())
        };
        let is_missed = |&(tid, cpu, word): &(Tid, Cpu, Word)| {
            let places = [Watched::Thread(tid), Watched::Cpu(cpu)];
            let watches = |window: &Window| {
                window.traps.iter().any(|(watched, _)| *watched == word)
                    && window.armed.iter().any(|armed| places.contains(&armed.watched))
            };
            windows.iter().any(watches) && !hits().any(|hit| hit.tid == tid || hit.cpu == cpu)
        };
        hits().any(is_sampled) && !self.steady.iter().any(is_missed)
    }
}
