//! The display flags of `perf c2c report`.

use c2c_model::Counters;

use crate::names::shorten;

/// The width of text that goes to no terminal, and the most that prose takes.
pub const PAGE: usize = 100;
const NARROWEST_PAGE: usize = 80;

/// The flags that choose what a view shows, and in which order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Display {
    /// If this is unset, lines are ranked by their share of time if the timer ran. Otherwise they
    /// are ranked by HITMs, or by peer hits where only those occur.
    pub rank: Option<Rank>,
    /// The keys that tell rows apart besides their offset. If there are none, the instruction does
    /// or, without hardware samples, its source line.
    pub coalesce: Vec<Key>,
    pub node_format: NodeFormat,
    pub stats_only: bool,
    pub show_all: bool,
    pub full_symbols: bool,
    pub no_source: bool,
    /// Whether each aligned pair of lines is treated as one line.
    pub double_cl: bool,
    pub callers: CallerOptions,
    /// The width of the terminal that the text report goes to.
    pub columns: Option<usize>,
}

impl Display {
    /// Returns the width that the text report's tables keep to.
    pub fn width(&self) -> usize {
        self.columns.map_or(PAGE, |columns| columns.max(NARROWEST_PAGE))
    }

    /// Shortens a name to a width, unless names are to be shown in full.
    pub fn fit(&self, name: &str, width: usize) -> String {
        if self.full_symbols { name.into() } else { shorten(name, width) }
    }
}

/// The kind of transfer that lines are filtered and ordered by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rank {
    Total,
    Local,
    Remote,
    Peer,
}

impl Rank {
    pub fn count(self, counters: &Counters) -> u64 {
        match self {
            Self::Total => counters.hitm(),
            Self::Local => counters.lcl_hitm,
            Self::Remote => counters.rmt_hitm,
            Self::Peer => counters.peer(),
        }
    }

    /// Returns the remote and the local count of this kind.
    pub fn split(self, counters: &Counters) -> [u64; 2] {
        match self {
            Self::Peer => [counters.rmt_peer, counters.lcl_peer],
            _ => [counters.rmt_hitm, counters.lcl_hitm],
        }
    }
}

/// What the Pareto's rows can be told apart by, as in perf's `--coalesce`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Pid,
    Tid,
    Iaddr,
    Dso,
}

impl Key {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pid => "pid",
            Self::Tid => "tid",
            Self::Iaddr => "iaddr",
            Self::Dso => "dso",
        }
    }
}

/// How the Pareto shows the NUMA nodes of the accessing CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeFormat {
    #[default]
    Ids,
    Shares,
    CpuLists,
}

impl NodeFormat {
    pub fn next(self) -> Self {
        match self {
            Self::Ids => Self::Shares,
            Self::Shares => Self::CpuLists,
            Self::CpuLists => Self::Ids,
        }
    }
}

/// Which of an access's call stacks are shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CallerOptions {
    pub limit: usize,
    pub min_percent: f64,
    pub outermost_first: bool,
}

impl Default for CallerOptions {
    fn default() -> Self {
        Self { limit: 3, min_percent: 0.5, outermost_first: false }
    }
}
