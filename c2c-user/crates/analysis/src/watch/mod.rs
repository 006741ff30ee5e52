//! What watchpoint windows show, one by one and together.

mod history;
mod long_window;
mod pace;
mod results;
mod window;

pub use history::{WatchHistory, Weights, WordSet};
pub use results::WatchResults;
pub use window::confirms;
