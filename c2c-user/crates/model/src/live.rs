//! What a live run asks of a machine, real or simulated.

use std::time::Duration;

use anyhow::Result;

use crate::{Address, Batch, Cpu, Event, Pace, Pid, Processes, Tid, Time, Watched, Window, Word};

/// A tick can cost 17 microseconds in a VM, and this keeps that under 1%. It is off a round number
/// so as not to keep step with the target's own timers.
pub const TIMER_HZ: u64 = 397;
/// The rate of each hardware event, beside the timer.
pub const HARDWARE_HZ: u64 = 1000;

/// Returns how many rows can be counted between two drains. Further samples are lost.
pub fn row_capacity(cpus: u32, hardware: bool) -> u32 {
    let rows = if hardware { (cpus * 2048).max(65_536) } else { (cpus * 1024).max(8192) };
    rows.min(262_144)
}

/// How much a live run may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effort {
    #[default]
    Full,
    /// It has used up its CPU budget, and only counts samples until that has refilled.
    Least,
}

/// The part of a live run that the view shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ViewPeriod {
    /// The last few seconds.
    Recent,
    Totals,
}

/// A machine that can be sampled and watched, real or simulated. It does as the scheduler tells it,
/// and judges nothing.
pub trait LiveSource {
    fn now(&self) -> Time;

    /// Works out how to find the data addresses of newly sampled code. Returns how many
    /// instructions were new.
    fn learn_recipes(&mut self) -> Result<usize>;

    /// Returns each CPU's last few timer samples, one CPU after another.
    fn recent_samples(&mut self) -> Result<Vec<RecentSample>>;

    /// Returns what has happened to processes and their mappings. That includes all about any
    /// process in `sampled` that is not `known` yet.
    fn events(&mut self, known: &Processes, sampled: impl Iterator<Item = Pid>) -> Vec<Event>;

    /// Returns whether the page tables of a thread's process have a page at an address. It is asked
    /// only about addresses in no known mapping.
    fn has_page(&mut self, pid: Pid, tid: Tid, address: Address) -> bool;

    /// Returns the samples since the last drain, and how full they made the table of rows, from 0
    /// to 1.
    fn drain(&mut self, known: &Processes) -> Result<(Batch, f64)>;

    fn set_pace(&mut self, pace: Pace) -> Result<()>;

    fn watchpoints(&self) -> Watchpoints;

    /// Opens a window, and returns once it has closed.
    fn watch(&mut self, request: &WindowRequest, known: &Processes) -> Result<WindowAttempt>;
}

/// What a machine's watchpoints are like.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Watchpoints {
    /// How many words one window can watch. Zero if the source opens none.
    pub count: usize,
    /// What a trap cost a thread of the profiler's own, if that was tried.
    pub trap: Option<Duration>,
}

/// One of the last few timer samples of a CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RecentSample {
    pub time: Time,
    pub pid: Pid,
    pub tid: Tid,
    pub cpu: Cpu,
    pub code: Address,
    pub address: Option<Address>,
    /// The size of the access, in bytes.
    pub size: u8,
    /// Whether the address comes from a loaded value, as in [`crate::Sampled::Chase`].
    pub loaded: bool,
}

/// Where, and for how long, to set watchpoints.
#[derive(Clone, Copy, Debug)]
pub struct WindowRequest<'a> {
    /// They are armed in this order.
    pub places: &'a [WatchPlace],
    /// The words to watch. Once a place has used up its hits on the first word, it traps no more.
    pub words: &'a [Word],
    /// The pause between preparing the window and arming it, in which a thread that we displaced
    /// can catch up.
    pub delay: Duration,
    pub length: Duration,
    /// Whether it may lead to a finding, which needs the callers and the objects of its accesses.
    pub measures: bool,
}

/// A thread or a CPU on which to set watchpoints.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WatchPlace {
    pub watched: Watched,
    /// Where it was last seen running.
    pub cpu: Cpu,
    /// The line's address there.
    pub line: Address,
    /// How many hits it may take on each word.
    pub hit_limit: u16,
}

/// The result of a [`WindowRequest`], and what it cost.
#[derive(Debug)]
pub struct WindowAttempt {
    pub window: Result<Window, WatchError>,
    /// The profiler's own CPU time, in setting the watchpoints and taking them away.
    pub own_time: Duration,
}

/// Why watchpoints could not be set.
#[derive(Clone, Debug, PartialEq)]
pub enum WatchError {
    RegistersTaken,
    TooManyFiles,
    Other(String),
}
