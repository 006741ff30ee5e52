//! Counts samples by line and by period of time.

mod charge;
mod intervals;
pub mod late;
mod sites;
mod tally;
mod writer;

pub use charge::{Charge, ChargeKey};
pub use intervals::{Intervals, RECENT_SECONDS};
pub use sites::{CallerSites, Sites};
pub use tally::{AccessInfo, AccessKey, AccessTally, LineTally, SampleTally};
pub use writer::{ListWalks, TallyWriter};
