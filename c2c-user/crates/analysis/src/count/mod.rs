//! Samples, counted by line and by stretch of time.

mod charge;
mod filing;
mod intervals;
pub mod late;
mod sites;
mod tally;

pub use charge::{Charge, ChargeKey};
pub use filing::{Filing, ListWalks};
#[cfg(test)]
pub use intervals::RECENT_SECONDS;
pub use intervals::{Intervals, MAX_EXECUTABLES};
pub use sites::{Callers, Site, Sites};
pub use tally::{AccessKey, AccessTally, LineTally, Manner, SampleTally, Unresolved};
