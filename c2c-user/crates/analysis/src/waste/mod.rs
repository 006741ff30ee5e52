//! Works out how much of the time at each line was wasted, and how much of that a layout removes.

mod line;
mod line_time;
mod parts;
mod pricing;
mod sampled;
mod unwatched;

pub use line::{LineCost, LinePricer};
pub use parts::{PricedPart, importance, parts};
pub use pricing::{Pricing, charge_second};
pub use sampled::{Operands, SampleReader};
pub use unwatched::unwatched;
