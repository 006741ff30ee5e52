//! What watchpoint windows show, one by one and together.

mod history;
mod results;
mod touches;
mod trace;
mod transfers;

pub use history::{Reading, VISITS_TO_STAND_ALONE, WatchHistory};
pub use results::WatchResults;
pub use trace::{Trace, TrapCost};
pub use transfers::{Storers, Transfers};
