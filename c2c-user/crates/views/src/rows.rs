//! The rows of perf's two tables: one for each cache line, and one for each access to it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use c2c_model::{AccessKind, Address, Counters, Pid, Text, Tid, Verdict};
use c2c_report::{Frame, Line, Report, Scope};

use super::totals::AccessTotals;
use super::{Display, Key, Rank};

/// A report, with the rows that the display flags make of its lines.
#[derive(Clone, Debug)]
pub struct Tables {
    pub report: Arc<Report>,
    pub display: Display,
    pub rank: Rank,
    /// The shown lines, worst first.
    pub lines: Vec<LineRow>,
    /// How many lines, shown or not, had a HITM or a peer hit.
    pub shared_lines: u64,
    /// The totals of those lines' samples.
    pub shared: Counters,
    pub(crate) thread_names: HashMap<Tid, Text>,
}

/// One row of the table of lines.
#[derive(Clone, Debug, Default)]
pub struct LineRow {
    /// The row's place in [`Tables::lines`].
    pub index: usize,
    pub address: Address,
    /// These are the report's lines behind this row, for [`Tables::members`]. There are two at
    /// most, and the worse comes first.
    pub(crate) members: Vec<usize>,
    pub verdict: Option<Verdict>,
    /// An index into the report's findings.
    pub finding: Option<usize>,
    pub object: Option<Text>,
    pub time_percent: Option<f64>,
    /// This line's share of all transfers of the ranked kind.
    pub rank_percent: f64,
    pub totals: AccessTotals,
    /// Its rows in the Pareto, ordered by offset, and then worst first.
    pub accesses: Vec<AccessRow>,
}

/// One row of the Pareto: the accesses to one offset that agree in all the coalescing keys.
#[derive(Clone, Debug, Default)]
pub struct AccessRow {
    pub offset: u8,
    /// The size of its largest access.
    pub size: Option<u8>,
    pub kinds: BTreeSet<AccessKind>,
    pub field: Option<Text>,
    /// The fields from here to `object_file` are those of one of the row's accesses. The accesses
    /// agree only in what the rows are coalesced by.
    pub pid: Option<Pid>,
    pub tid: Option<Tid>,
    pub code_address: Option<Address>,
    /// Its symbol or, without one, its offset in its file.
    pub function: Option<Text>,
    /// The lock's or the library's function that it called to make the access.
    pub through: Option<Text>,
    pub source: Option<Text>,
    pub code_offset: Option<Address>,
    pub object_file: Option<Text>,
    pub time_percent: Option<f64>,
    /// Its percentages of the line's counts, in the order of [`heading_counts`].
    pub shares: [f64; 5],
    pub totals: AccessTotals,
    /// Its call stacks, commonest first.
    pub stacks: Vec<CallStack>,
}

/// One call stack of a row's accesses.
#[derive(Clone, Debug)]
pub struct CallStack {
    /// Its share of the row's samples that have a stack, or of the row's hits.
    pub percent: f64,
    /// The callers, innermost first, without the accessing function.
    pub frames: Arc<[Frame]>,
}

/// Returns the remote and the local transfers, and then the stores that hit L1, that missed it, and
/// that did not say.
pub fn heading_counts(rank: Rank, counters: &Counters) -> [u64; 5] {
    let [remote, local] = rank.split(counters);
    [remote, local, counters.st_l1hit, counters.st_l1miss, counters.st_na]
}

impl Tables {
    pub fn has_hardware(&self) -> bool {
        self.report.hardware.is_some()
    }

    pub fn has_timer(&self) -> bool {
        self.report.has_timer()
    }

    pub fn ranks_by_time(&self) -> bool {
        !self.has_hardware() || self.has_timer() && self.display.rank.is_none()
    }

    pub fn line_bytes(&self) -> u64 {
        self.report.line_bytes.bytes() * if self.display.double_cl { 2 } else { 1 }
    }

    /// Returns what tells rows apart besides their offset. It is empty where their source line
    /// does.
    pub fn keys(&self) -> &[Key] {
        match &self.display.coalesce[..] {
            [] if self.has_hardware() => &[Key::Iaddr],
            keys => keys,
        }
    }

    /// Returns the report's lines that a row stands for.
    pub fn members<'a>(&'a self, row: &LineRow) -> impl Iterator<Item = &'a Line> {
        let Report { lines, other_lines, .. } = &*self.report;
        let line =
            |&index: &usize| lines.get(index).or_else(|| other_lines.get(index - lines.len()));
        row.members.iter().filter_map(line)
    }

    /// Returns a line's share of the CPU time of its finding's own executable.
    pub fn time_percent(&self, line: &Line) -> Option<f64> {
        let finding = line.finding.and_then(|index| self.report.findings.get(index));
        let scope = finding.map_or(Scope::TARGET, |finding| self.report.scope(finding));
        line.time_percent.map(|share| scope.share(share))
    }

    pub fn thread_name(&self, tid: Tid) -> Option<&Text> {
        self.thread_names.get(&tid)
    }

    /// Spells a thread as its id and, if that is known, its name.
    pub fn thread_label(&self, tid: Tid) -> String {
        self.thread_name(tid).map_or_else(|| tid.to_string(), |name| format!("{tid}:{name}"))
    }
}
