//! What watchpoints see.

use std::time::Duration;

use crate::{Address, Cpu, Operand, Pid, Stack, Tid, Time, Word};

/// Every x86-64 CPU has this many watchpoints, as do most of Arm's. Each covers one word.
pub const USUAL_WATCHPOINTS: usize = 4;
pub const MAX_WATCHPOINTS: usize = 16;
/// The most threads or CPUs that one window watches.
pub const MAX_PLACES: usize = 16;
/// How long a window usually stays open.
pub const WINDOW: Duration = Duration::from_millis(1);
/// This and [`MAX_HITS`] bound the limit on one place's hits on a word, in a window that measures.
/// With the slowest traps, this many hits on all four words take under a millisecond. The kernel
/// enforces the limit even if the profiler is stopped with a window open.
pub const MIN_HITS: u16 = 15;
pub const MAX_HITS: u16 = 160;

/// The watchpoint windows that followed up one timer sample.
#[derive(Clone, Debug, PartialEq)]
pub struct Visit {
    pub time: Time,
    pub pid: Pid,
    /// The sample's instruction.
    pub code: Address,
    /// The sample's data address, or where its instruction was expected to be next.
    pub address: Address,
    /// There are none if no other thread was running that could have used the line.
    pub windows: Vec<Window>,
    /// The chance that a thread sharing the line was among those watched. It is zero if the windows
    /// missed an access that samples had shown.
    pub coverage: f64,
    pub activity: Activity,
}

/// How many CPUs' worth of time the latest samples found at a line, and at an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Activity {
    pub line: f64,
    pub instruction: f64,
}

/// A short time in which some words of one line were watched, with the accesses that were seen.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Window {
    pub armed: Vec<Armed>,
    /// When the watchpoints began to be taken away.
    pub closed: Time,
    /// Each word, and how often it trapped. A trap is no hit if its instruction is unknown, or if
    /// the same access trapped on another word too.
    pub traps: Vec<(Word, u32)>,
    /// Whether some traps came before their instruction's recipe, so that their hits are inexact.
    pub met_new_code: bool,
    /// They are in time order.
    pub hits: Vec<Hit>,
}

/// The watchpoints of one thread or CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Armed {
    pub watched: Watched,
    /// When they came on.
    pub time: Time,
    /// How many hits each word was allowed.
    pub hit_limit: u16,
}

/// What a perf event is set on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Watched {
    /// A CPU, whatever runs there. Only the target's accesses are reported.
    Cpu(Cpu),
    Thread(Tid),
}

impl Watched {
    pub fn saw(self, hit: &Hit) -> bool {
        self == Self::Cpu(hit.cpu) || self == Self::Thread(hit.tid)
    }
}

/// One access that a watchpoint recorded.
#[derive(Clone, Debug, PartialEq)]
pub struct Hit {
    pub time: Time,
    pub pid: Pid,
    pub tid: Tid,
    pub cpu: Cpu,
    pub code: Address,
    /// The call stack, by frame pointers.
    pub stack: Option<Stack>,
    /// As much of the stack as could be had without frame pointers.
    pub returns: Option<Stack>,
    /// It may start in the line before the watched one.
    pub operand: Operand,
    /// It is false if only the watched word is known. The operand's address is then that word's.
    pub exact: bool,
    /// Where the loaded pointer leads, as in [`crate::Sampled::Chase`].
    pub leads_to: Option<Address>,
    pub context: CodeContext,
}

/// What the code around an access shows of it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CodeContext {
    /// How far the code runs on from the start of the access, in bytes, with no call or loop.
    pub straight_bytes: u8,
    pub outcome: Outcome,
    /// Whether its loop moves its address on by a fixed step.
    pub sweeps: bool,
}

/// What an access achieved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Outcome {
    #[default]
    Unknown,
    /// A load whose value is never used, such as a check for a null pointer.
    Unused,
    /// A write of what was there already.
    Unchanged,
    Changed,
    /// Part of a pair of exclusives, which the trap itself made fail. Its thread tries again until
    /// its hits are used up.
    Failed,
}
