//! Works out how much of the timer's time on a line the line's transfers can explain.

use c2c_model::Tid;
use rustc_hash::FxHashMap;

use crate::constants::MIN_VISIBLE_STALL;
use crate::watch::{StoreThreads, Transfers};

/// The time at a line's accesses, in CPUs' worth.
#[derive(Clone, Copy, Debug)]
pub struct LineTime {
    all: f64,
    /// It is unset for a line of a large array, which has too few samples to say.
    partners: Option<Partners>,
}

/// All of a line's threads but the busiest.
#[derive(Clone, Copy, Debug)]
struct Partners {
    /// The busiest thread.
    of: Option<Tid>,
    time: f64,
    /// Their time with a few samples more, to allow for chance.
    most_time: f64,
}

impl LineTime {
    /// Returns the time on a line with these samples for each thread. `sample` is what one sample
    /// is worth, in CPUs.
    pub fn of_line(threads: &FxHashMap<Option<Tid>, u64>, sample: f64) -> Self {
        let all = threads.values().sum::<u64>() as f64;
        let named = threads.iter().filter_map(|(tid, samples)| Some((*samples, (*tid)?)));
        let (own, of) = named.max().unzip();
        let others = all - own.unwrap_or(0) as f64;
        let (time, most_time) = (others * sample, (others + others.sqrt() + 1.0) * sample);
        Self { all: all * sample, partners: Some(Partners { of, time, most_time }) }
    }

    /// Returns the time on the line that one of an instruction's samples is on, on average.
    pub fn of_array(other_samples: f64, sample: f64) -> Self {
        Self { all: other_samples * sample, partners: None }
    }

    /// Returns the share of the time that was spent waiting for transfers.
    pub fn waiting_share(&self, transfers: &Transfers) -> f64 {
        let mut most = transfers.most_waiting;
        if let Some(Partners { of, time, most_time }) = self.partners {
            // A thread that waits for a trapped one only looks slow. The timer knows better.
            most = most.max(2.0 * time * transfers.waiting_share);
            if transfers.store_threads == StoreThreads::None
                || Some(transfers.store_threads) == of.map(StoreThreads::One)
            {
                most = most.min(most_time + most_time / MIN_VISIBLE_STALL);
            }
        }
        transfers.waiting_share.min(most / self.all.max(f64::MIN_POSITIVE))
    }
}
