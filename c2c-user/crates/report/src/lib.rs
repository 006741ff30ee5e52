//! A run's result as plain data: its findings, their cache lines, and the accesses to those.
//!
//! A [`Report`] is what every view shows, what the gate judges, and what a snapshot saves. Names of
//! fields and objects are data here, and become text only when they are shown or saved.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

pub mod caveats;
mod check;
mod code;
mod cost;
mod cure;
mod finding;
pub mod identity;
mod line;
mod merged;
mod numbers;
mod report;
#[cfg(any(test, feature = "samples"))]
pub mod sample;
mod scope;
pub mod spelling;
mod timeline;

pub use check::sum_of_counts;
pub use code::{BinaryOffset, Frame, Instruction, Listing, Passage};
pub use cost::{Cost, Part, Pool, ThreadCost, Waste};
pub use cure::{Cure, Draft, DraftRow, Edit, MemberUsers, Remedy, RowChange};
pub use finding::{Blame, Finding, FindingId, most_blamed_first};
pub use line::{Access, DeferredAccess, DeferredQuery, HardwareAccess, Line, Storage};
pub use merged::{Merged, Remark, Runs};
pub use numbers::{is_zero, rounded, to_the_microsecond};
pub use report::{
    Binary, DETAILED_FINDINGS, Executable, MAX_EXECUTABLES, Report, Thread, busiest_first,
};
pub use scope::Scope;
pub use timeline::{CostSeries, Timeline};
