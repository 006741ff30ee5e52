//! Counts the transfers in one window, and works out what they can have cost.

use c2c_model::{AccessKind, ByDistance, Hit, Tid};

use super::Trace;
use super::groups::{TimedGroup, groups};
use crate::access_times::AccessTimes;
use crate::coherence::LineCopies;
use crate::constants::{
    CONFIRMING_TRANSFERS, LINES_IN_FLIGHT, MANY_HITS_PER_TRANSFER, PLAIN_ACCESS_S,
};

/// The transfers of a line in one window, and the waiting that they can explain.
#[derive(Clone, Copy, Debug, Default)]
pub struct Transfers {
    /// How many of them somebody had to wait for.
    pub count: usize,
    /// The share of the time at these accesses that is waiting, were they as closely interleaved
    /// unwatched.
    pub waiting_share: f64,
    /// The most that the threads' own pace allows them to wait, in CPUs' worth of time.
    pub most_waiting: f64,
    /// What the window's accesses would take with the line in their CPU's own cache, in seconds.
    pub at_hand: f64,
    /// The mean wait for one transfer, in seconds.
    pub latency: f64,
    /// The share of them at each distance, as far as that is known.
    pub distances: ByDistance<f64>,
    pub store_threads: StoreThreads,
    /// Whether threads used up their hits side by side, mostly on accesses that need no transfer.
    /// The window then ends within a few transfers, however costly those are.
    pub hit_limit_reached: bool,
}

/// The threads that needed transfers for plain stores, whose wait the timer does not see there.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum StoreThreads {
    #[default]
    None,
    One(Tid),
    Several,
}

impl StoreThreads {
    pub fn and(self, tid: Tid) -> Self {
        if self == Self::None || self == Self::One(tid) { Self::One(tid) } else { Self::Several }
    }
}

/// The sums for transfers that are waited for in one way.
#[derive(Clone, Copy, Default)]
struct Waits {
    count: usize,
    seconds: f64,
    cpus: f64,
}

impl Transfers {
    pub fn of(trace: &Trace, access_times: &AccessTimes, sweeps: impl Fn(&Hit) -> bool) -> Self {
        let mut found = Self::default();
        let (mut copies, [mut direct, mut prefetched]) =
            (LineCopies::default(), [Waits::default(); 2]);
        for TimedGroup { group, first, follows_pause, .. } in &groups(trace) {
            let Some((cpu, tid)) = copies.access(group, !group.written.is_empty()) else {
                continue;
            };
            let distance = access_times.distance(cpu, group.cpu);
            let (waits, overlap) = match *follows_pause && sweeps(first) {
                true => (&mut prefetched, LINES_IN_FLIGHT),
                false => (&mut direct, 1.0),
            };
            // The slower of the two threads sets the pace.
            let own_times = [tid, group.tid].map(|tid| trace.own_time.get(&tid).copied());
            let pace = own_times.into_iter().flatten().fold(PLAIN_ACCESS_S, f64::max);
            let seconds = access_times.transfer(distance) / overlap;
            waits.count += 1;
            waits.seconds += seconds;
            waits.cpus += seconds / pace;
            distance.into_iter().for_each(|distance| found.distances[distance] += 1.0);
            let operand = first.operand;
            if (operand.kind, operand.is_atomic) == (AccessKind::Store, false) {
                found.store_threads = found.store_threads.and(group.tid);
            }
        }

        let times = trace.hits.iter().map(|(it, _)| access_times.access(it.operand.is_atomic));
        found.at_hand = times.sum();
        // A sweep waits for its prefetches only if it has less than that to do meanwhile.
        let exposed = (1.0 - found.at_hand / trace.share_in_view / prefetched.seconds).max(0.0);
        let seconds = direct.seconds + exposed * prefetched.seconds;
        if seconds > 0.0 {
            let all = (direct.count + prefetched.count) as f64;
            found.count = direct.count + if exposed > 0.0 { prefetched.count } else { 0 };
            found.waiting_share = seconds / (seconds + found.at_hand);
            found.most_waiting = (direct.cpus + exposed * prefetched.cpus) / trace.share_in_view;
            found.latency = seconds / found.count as f64;
            found.distances.0 = found.distances.0.map(|count| count / all);
        }
        found.hit_limit_reached =
            trace.used_up_together && found.count * MANY_HITS_PER_TRANSFER <= trace.traps;
        found
    }

    /// Returns whether they show that the line is contended.
    pub fn confirm(&self) -> bool {
        self.are_many() || self.hit_limit_reached && self.count > 0
    }

    /// Returns whether chance decides how many the window holds, so that it counts only with others
    /// like it.
    pub fn are_cut_short(&self) -> bool {
        self.hit_limit_reached && !self.are_many()
    }

    pub fn are_many(&self) -> bool {
        self.count >= CONFIRMING_TRANSFERS
    }
}
