//! The model: how often a line changes hands, and how often it would with another layout.

mod arrivals;
mod layout;
mod replay;

pub use arrivals::{Arrival, Arrivals};
use c2c_model::ByteSet;
pub use layout::Layout;
pub use replay::{Copies, Replay, Touch};

/// A thread, or a CPU where the data is the kernel's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct User(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Use {
    pub user: User,
    pub bytes: ByteSet,
    pub writes: bool,
}

/// What is known of the accesses to one line.
pub trait Traffic {
    fn uses(&self) -> impl Iterator<Item = Use>;

    /// The transfers of the line as it is.
    fn transfers(&self) -> f64;

    /// Those of a line that held only these bytes.
    fn transfers_of(&self, bytes: ByteSet) -> f64;

    /// Whether the two were ever in view at once, so that their effect on each other is known.
    fn saw_both(&self, one: ByteSet, other: ByteSet) -> bool;
}
