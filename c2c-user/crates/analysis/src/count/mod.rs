//! Samples, counted by line and by stretch of time.

mod filing;
mod intervals;
mod sites;
mod tally;

pub use filing::{Filing, ListWalks};
#[cfg(test)]
pub use intervals::RECENT_SECONDS;
pub use intervals::{Confirmations, Intervals};
pub use sites::{Callers, Site, Sites};
pub use tally::{AccessKey, AccessTally, LineTally, SampleTally, Touch, byte_mask};
