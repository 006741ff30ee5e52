//! Samples, counted by line and by stretch of time.

mod charge;
mod filing;
mod intervals;
pub mod late;
mod sites;
mod tally;

pub use charge::{Charge, ChargeKey};
pub use filing::{Filing, ListWalks};
pub use intervals::{Intervals, RECENT_SECONDS};
pub use sites::{Callers, Sites};
pub use tally::{AccessKey, AccessTally, LineTally, Manner, SampleTally};
