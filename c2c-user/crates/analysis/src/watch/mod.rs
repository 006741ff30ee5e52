//! What watchpoint windows show, one by one and together.

mod groups;
mod history;
mod results;
mod trace;
mod transfers;

pub use history::{VisitResult, WatchHistory};
pub use results::WatchResults;
pub use trace::{Trace, TrapCost};
pub use transfers::{StoreThreads, Transfers};
