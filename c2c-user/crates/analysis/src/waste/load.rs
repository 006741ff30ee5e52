//! How much of the timer's time on a line the line's transfers can explain.

use c2c_model::Tid;
use rustc_hash::FxHashMap;

use crate::constants::MIN_VISIBLE_STALL;
use crate::watch::{Storers, Transfers};

/// The time at a line's accesses, in CPUs' worth.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    all: f64,
    /// Unset for a line of a large array, which has too few samples to say.
    partners: Option<Partners>,
}

/// All of a line's threads but the busiest.
#[derive(Clone, Copy, Debug)]
struct Partners {
    of: Option<Tid>,
    time: f64,
    /// With a few samples more, for chance.
    most_time: f64,
}

impl Load {
    /// `sample` is what one sample is worth, in CPUs.
    pub fn of_line(threads: &FxHashMap<Option<Tid>, u64>, sample: f64) -> Self {
        let all = threads.values().sum::<u64>() as f64;
        let named = threads.iter().filter_map(|(tid, samples)| Some((*samples, (*tid)?)));
        let (own, of) = named.max().unzip();
        let others = all - own.unwrap_or(0) as f64;
        let (time, most_time) = (others * sample, (others + others.sqrt() + 1.0) * sample);
        Self { all: all * sample, partners: Some(Partners { of, time, most_time }) }
    }

    /// Of the line that one of an instruction's samples is on, on average.
    pub fn of_array(other_samples: f64, sample: f64) -> Self {
        Self { all: other_samples * sample, partners: None }
    }

    pub fn waiting_share(&self, transfers: &Transfers) -> f64 {
        let mut most = transfers.most_waiting;
        if let Some(Partners { of, time, most_time }) = self.partners {
            // A thread that waits for a trapped one only looks slow. The timer knows better.
            most = most.max(2.0 * time * transfers.waiting_share);
            if transfers.storers == Storers::None || Some(transfers.storers) == of.map(Storers::One)
            {
                most = most.min(most_time + most_time / MIN_VISIBLE_STALL);
            }
        }
        transfers.waiting_share.min(most / self.all.max(f64::MIN_POSITIVE))
    }
}
