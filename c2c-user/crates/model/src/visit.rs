//! What watchpoints see.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Address, Cpu, Operand, Pid, Stack, Tid, Time, Word};

/// Each covers one word.
pub const DEBUG_REGISTERS: usize = 4;
/// How long a window stays open.
pub const WINDOW: Duration = Duration::from_millis(1);
/// For a line that is touched too seldom for that. It is the hits that cost, and not the time.
pub const LONG_WINDOW: Duration = Duration::from_millis(40);
/// The hits that a thread may take on the sampled word, and on each other word. The kernel
/// enforces them even if the profiler is stopped with a window open. A hit can cost 12
/// microseconds in a VM, so all four words together stay under a millisecond.
pub const SAMPLED_WORD_HIT_LIMIT: u16 = 20;
pub const WORD_HIT_LIMIT: u16 = 14;

/// The watchpoint windows that followed up one timer sample.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Visit {
    pub time: Time,
    pub pid: Pid,
    /// The sample's instruction and data.
    pub code: Address,
    pub address: Address,
    pub windows: Vec<Window>,
    /// A [`LONG_WINDOW`], if it came to one.
    pub long_window: Option<Window>,
    /// The chance that a thread sharing the line was among those watched.
    pub coverage: f64,
    pub busyness: Busyness,
}

/// The shares of their time that the two busiest users of a line spend on it, as far as is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Busyness {
    pub first: f64,
    pub second: f64,
}

/// A stretch of time in which some words of one line were watched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// Each place, and when its watchpoints came on.
    pub armed: Vec<(Watched, Time)>,
    /// When they began to be taken away.
    pub closed: Time,
    /// Each word, the sampled one first, and how often it trapped. A trap is no hit if its
    /// instruction is unknown, or if the same access trapped on another word too.
    pub traps: Vec<(Word, u32)>,
    /// From the first trap to the last.
    pub trapping: Duration,
    /// Whether some traps came before their instruction's recipe, so that their hits are inexact.
    pub met_new_code: bool,
    /// In time order.
    pub hits: Vec<Hit>,
}

/// What a perf event is set on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Watched {
    /// Whatever runs there. Only the target's accesses are reported.
    Cpu(Cpu),
    Thread(Tid),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
