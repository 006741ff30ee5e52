//! The model of cache coherence: how often a line is transferred, and how often it would be with
//! another layout.

mod arrivals;
mod layout;
mod replay;

pub use arrivals::{Arrival, Arrivals};
use c2c_model::ByteSet;
pub use layout::LineLayout;
pub use replay::{HitGroup, LineCopies, Replay};

/// A thread, or a CPU where the data is the kernel's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct User(pub u32);

/// One user's reads or writes of some bytes of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ByteUse {
    pub user: User,
    pub bytes: ByteSet,
    pub writes: bool,
}

/// What is known of the accesses to one line.
pub trait LineTraffic {
    fn uses(&self) -> impl Iterator<Item = ByteUse>;

    /// Returns the transfers of the line as it is.
    fn transfers(&self) -> f64;

    /// Returns the transfers of a line that held only these bytes.
    fn transfers_of(&self, bytes: ByteSet) -> f64;

    /// Returns whether two sets of bytes were ever watched at once, so that their effect on each
    /// other is known.
    fn saw_both(&self, one: ByteSet, other: ByteSet) -> bool;
}
