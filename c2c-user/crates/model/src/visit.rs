//! What watchpoints are aimed by, and what they see.

use std::time::Duration;

use super::{Address, Cpu, Operand, Pid, Stack, Tid, Time};

/// How long a window stays open.
pub const WINDOW: Duration = Duration::from_millis(1);
/// For a line that is touched too seldom for that. It is the hits that cost, and not the time.
pub const LONG_WINDOW: Duration = Duration::from_millis(40);
/// The hits that a thread may take on the sampled word, and on each other word. The kernel
/// enforces them even if the profiler is stopped with a window open. A hit can cost 12
/// microseconds in a VM, so all four words together stay under a millisecond.
pub const SAMPLED_WORD_HIT_LIMIT: u16 = 20;
pub const WORD_HIT_LIMIT: u16 = 14;

/// What the budget for windows still pays for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    /// A first look at a line that takes much of a CPU's time, which must not go without because
    /// an earlier phase or program spent the budget.
    Urgent,
    Any,
}

/// The watchpoint windows that followed up one timer sample.
#[derive(Clone, Debug, PartialEq)]
pub struct Visit {
    pub time: Time,
    pub pid: Pid,
    /// The sample's instruction and data.
    pub code: Address,
    pub address: Address,
    /// Each window's hits, in time order.
    pub windows: Vec<Vec<Hit>>,
    /// Those of a [`LONG_WINDOW`], if it came to one.
    pub long_window: Vec<Hit>,
    /// The chance that a thread sharing the line was among those watched.
    pub coverage: f64,
    pub busyness: Busyness,
}

/// The shares of their time that the two busiest users of a line spend on it, as far as is known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Busyness {
    pub first: f64,
    pub second: f64,
}

/// One of the last few timer samples of a CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Latest {
    pub time: Time,
    pub pid: Pid,
    pub tid: Tid,
    pub cpu: Cpu,
    pub code: Address,
    pub address: Option<Address>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hit {
    pub time: Time,
    pub pid: Pid,
    pub tid: Tid,
    pub cpu: Cpu,
    pub code: Address,
    pub stack: Option<Stack>,
    pub returns: Option<Stack>,
    pub operand: Operand,
    /// False if only the watched word is known; the operand's address is then that word's.
    pub exact: bool,
    /// Where the loaded pointer leads, as in [`super::Sampled::Chase`].
    pub leads_to: Option<Address>,
}
