//! What watchpoint windows show, one by one and together.

mod history;
mod results;
mod touches;
mod trace;
mod transfers;

pub use history::{Reading, WatchHistory};
pub use results::WatchResults;
pub use trace::{Trace, TrapCost};
pub use transfers::{Storers, Transfers};
