//! Groups the hits that one transfer would serve. Traps separate accesses that are nanoseconds
//! apart, so the code has to say which those are.

use std::time::Duration;

use c2c_model::{Address, ByteSet, Hit, Outcome, Tid, Time};
use rustc_hash::FxHashMap;

use super::Trace;
use crate::coherence::HitGroup;
use crate::constants::{
    ATOMICS_PER_GROUP, CONFIRMING_TRANSFERS, PREFETCH_LEAD, SWEEPING_PASSES, TRAPS_BETWEEN_PASSES,
};

/// A [`HitGroup`], with what decides its cost.
pub struct TimedGroup<'a> {
    pub group: HitGroup,
    pub first: &'a Hit,
    /// Whether the line had lain unused for long enough to be prefetched.
    pub follows_pause: bool,
    /// How often its first instruction came round again, further along the line.
    steps: usize,
    /// How many atomics it has on its first hit's address.
    atomics: usize,
    last: &'a Hit,
    /// How far its first instruction has come, if the thread had been away from the line.
    passing: Option<Address>,
}

/// Joins a trace's hits into groups, in the order of their first hits.
pub fn groups<'a>(trace: &Trace<'a>) -> Vec<TimedGroup<'a>> {
    let mut groups: Vec<TimedGroup> = Vec::new();
    let mut latest: FxHashMap<Tid, usize> = FxHashMap::default();
    let mut last_use = Time::default();
    for &(hit, bytes) in &trace.hits {
        let when = |condition| if condition { bytes } else { ByteSet::default() };
        let (used, written) =
            (when(hit.context.outcome != Outcome::Unused), when(hit.operand.kind.writes()));
        let group = HitGroup { tid: hit.tid, cpu: hit.cpu, used, written, loaded: used - written };
        let earlier = latest.get(&hit.tid).map(|index| &mut groups[*index]);
        let away = earlier.as_ref().map(|earlier| hit.time.since(earlier.last.time));
        if let Some(earlier) = earlier
            && earlier.takes_in(hit, group, trace.trap)
        {
            // A pass has left the line long before its traps have.
            last_use = if earlier.passing.is_some() { last_use } else { hit.time };
            continue;
        }
        latest.insert(hit.tid, groups.len());
        let was_away = away.is_some_and(|away| away > trace.trap * TRAPS_BETWEEN_PASSES);
        groups.push(TimedGroup {
            group,
            first: hit,
            follows_pause: hit.time.since(last_use) > trace.trap + PREFETCH_LEAD,
            steps: 0,
            atomics: usize::from(hit.operand.is_atomic),
            last: hit,
            passing: was_away.then_some(hit.operand.address),
        });
        last_use = hit.time;
    }
    groups
}

/// How often an instruction has passed along a line. That shows a sweep where the code does not, as
/// when it is unoptimised.
#[derive(Clone, Copy, Debug, Default)]
pub struct SweepCounts {
    pub groups: u64,
    passes: u64,
}

impl SweepCounts {
    pub fn add(&mut self, timed: &TimedGroup) {
        self.groups += 1;
        self.passes += u64::from(timed.steps > 0);
    }

    pub fn show_a_sweep(&self) -> bool {
        self.passes >= CONFIRMING_TRANSFERS as u64
            && self.passes as f64 >= SWEEPING_PASSES * self.groups as f64
    }
}

impl<'a> TimedGroup<'a> {
    /// Adds the thread's next hit, if its code runs straight on to it or passes along the line.
    /// Returns whether it did.
    fn takes_in(&mut self, hit: &'a Hit, group: HitGroup, trap: Duration) -> bool {
        let ahead = hit.code.0.wrapping_sub(self.last.code.0);
        let (start, address) = (self.first.operand.address, hit.operand.address);
        let goes_further = |reached: Address| {
            address.0.abs_diff(start.0) > reached.0.abs_diff(start.0)
                || !hit.exact && address == reached
        };
        let repeats = hit.operand.is_atomic && address == start;
        if repeats && self.atomics == ATOMICS_PER_GROUP {
            return false;
        } else if hit.code == self.first.code
            && hit.time.since(self.last.time) < 2 * trap
            && self.passing.is_some_and(goes_further)
        {
            (self.passing, self.steps) = (Some(address), self.steps + 1);
        } else if !(1..=self.last.context.straight_bytes.into()).contains(&ahead) {
            return false;
        }
        self.group.used |= group.used;
        self.group.written |= group.written;
        self.group.loaded |= group.loaded;
        self.atomics += usize::from(repeats);
        self.last = hit;
        true
    }
}
