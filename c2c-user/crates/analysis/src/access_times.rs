//! What the profiled machine's accesses take, in seconds.

use c2c_model::{Caches, Cpu, Distance};

use crate::constants::{PLAIN_ACCESS_S, TYPICAL_ATOMIC, TYPICAL_TRANSFER};

/// The measured times of a machine's transfers and atomics, with typical ones where those are
/// missing.
#[derive(Debug, Default)]
pub struct AccessTimes(pub Caches);

impl AccessTimes {
    pub fn distance(&self, from: Cpu, to: Cpu) -> Option<Distance> {
        self.0.distance(from, to)
    }

    /// Returns the time of one transfer. A host can put two virtual CPUs on one core just while
    /// they are measured, so the measured time is believed only down to half of the typical one.
    pub fn transfer(&self, distance: Option<Distance>) -> f64 {
        let distance = distance.unwrap_or(Distance::SameCache);
        let typical = TYPICAL_TRANSFER[distance];
        self.0.transfer[distance].map_or(typical, |it| it.max(typical / 2)).as_secs_f64()
    }

    /// Returns the time of an access to a line that is in the CPU's own cache.
    pub fn access(&self, is_atomic: bool) -> f64 {
        let atomic = is_atomic.then(|| self.0.atomic.unwrap_or(TYPICAL_ATOMIC).as_secs_f64());
        atomic.unwrap_or(0.0).max(PLAIN_ACCESS_S)
    }
}
