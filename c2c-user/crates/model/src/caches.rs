//! Which CPUs share a cache, and how long a line takes to travel between those that do not.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Cpu;

/// How far a line travels from one CPU to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Distance {
    /// Between the hyperthreads of a core.
    SameCore,
    /// Between cores with one last-level cache.
    SameCache,
    Further,
}

impl Distance {
    pub const ALL: [Self; 3] = [Self::SameCore, Self::SameCache, Self::Further];
}

impl fmt::Display for Distance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::SameCore => "between the hyperthreads of one core",
            Self::SameCache => "between cores that share a last-level cache",
            Self::Further => "between last-level caches",
        })
    }
}

/// One value for each [`Distance`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ByDistance<T>(pub [T; 3]);

impl<T> Index<Distance> for ByDistance<T> {
    type Output = T;

    fn index(&self, distance: Distance) -> &T {
        &self.0[distance as usize]
    }
}

impl<T> IndexMut<Distance> for ByDistance<T> {
    fn index_mut(&mut self, distance: Distance) -> &mut T {
        &mut self.0[distance as usize]
    }
}

/// A CPU's core and last-level cache, each known by the first CPU that it serves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CpuCaches {
    pub core: Cpu,
    pub last_level: Cpu,
}

/// Which caches a machine's CPUs share, and what transfers and atomic operations take there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Caches {
    pub cpus: BTreeMap<Cpu, CpuCaches>,
    /// What one transfer takes, where that could be measured.
    pub transfer: ByDistance<Option<Duration>>,
    /// What an atomic operation takes on a line that is in the CPU's own cache.
    pub atomic: Option<Duration>,
}

impl Caches {
    pub fn distance(&self, from: Cpu, to: Cpu) -> Option<Distance> {
        let (from, to) = (self.cpus.get(&from)?, self.cpus.get(&to)?);
        Some(match (from.core == to.core, from.last_level == to.last_level) {
            (true, _) => Distance::SameCore,
            (false, true) => Distance::SameCache,
            (false, false) => Distance::Further,
        })
    }
}
