//! A snapshot's lines, filtered and ordered by the display flags.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use c2c_model::{Address, Counters, Text, Tid, Verdict, map_in_parallel};
use c2c_report::{Line, Report, Scope};

use super::accesses::{self, AccessRow};
use super::totals::{AccessTotals, percent};
use super::{Display, Key, Rank};

/// perf hides a line below this share of the ranked transfers.
const MIN_PERCENT: f64 = 0.1;

#[derive(Clone, Debug)]
pub struct Tables {
    pub report: Arc<Report>,
    pub display: Display,
    pub rank: Rank,
    /// Worst first.
    pub lines: Vec<LineRow>,
    /// How many lines, shown or not, had a HITM or a peer hit.
    pub shared_lines: u64,
    /// Those lines' samples.
    pub shared: Counters,
    thread_names: HashMap<Tid, Text>,
}

#[derive(Clone, Debug, Default)]
pub struct LineRow {
    /// The row's place in [`Tables::lines`].
    pub index: usize,
    pub address: Address,
    /// The snapshot's lines behind this row, for [`Tables::members`]: two at most, the worse first.
    members: Vec<usize>,
    pub verdict: Option<Verdict>,
    /// An index into the snapshot's findings.
    pub finding: Option<usize>,
    pub object: Option<Text>,
    pub time_percent: Option<f64>,
    /// This line's share of all transfers of the ranked kind.
    pub rank_percent: f64,
    pub totals: AccessTotals,
    /// By offset, then worst first.
    pub accesses: Vec<AccessRow>,
}

impl Tables {
    pub fn new(report: Arc<Report>, display: &Display) -> Self {
        let only_peers = report.hardware.as_ref().is_some_and(|c| c.hitm() == 0 && c.peer() > 0);
        let names = report.threads.iter().filter_map(|t| Some((t.tid, t.name.clone()?)));
        let mut tables = Self {
            rank: display.rank.unwrap_or(if only_peers { Rank::Peer } else { Rank::Total }),
            display: display.clone(),
            lines: Vec::new(),
            shared_lines: 0,
            shared: Counters::default(),
            thread_names: names.collect(),
            report,
        };
        let Report { lines, other_lines, .. } = &*tables.report;
        let rows = lines.iter().chain(other_lines).map(|line| line.accesses.len()).sum();
        let mut lines = map_in_parallel(&tables.groups(), rows, |it| tables.line_row(it.clone()));
        for line in lines.iter().filter(|line| line.totals.counters.transfers() > 0) {
            tables.shared_lines += 1;
            tables.shared += &line.totals.counters;
        }
        let rank = tables.rank;
        for line in &mut lines {
            line.rank_percent =
                percent(rank.count(&line.totals.counters), rank.count(&tables.shared));
        }
        lines.retain(|line| tables.shows(line));
        if !tables.ranks_by_time() {
            lines.sort_by_key(|line| (Reverse(rank.count(&line.totals.counters)), line.address));
        }
        let coalesced = map_in_parallel(&lines, rows, |line| accesses::coalesce(&tables, line));
        for (index, (line, accesses)) in lines.iter_mut().zip(coalesced).enumerate() {
            (line.index, line.accesses) = (index, accesses);
        }
        Self { lines, ..tables }
    }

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

    /// What tells rows apart besides their offset. Empty where that is their source line.
    pub fn keys(&self) -> &[Key] {
        match &self.display.coalesce[..] {
            [] if self.has_hardware() => &[Key::Iaddr],
            keys => keys,
        }
    }

    pub fn members<'a>(&'a self, row: &LineRow) -> impl Iterator<Item = &'a Line> {
        let Report { lines, other_lines, .. } = &*self.report;
        let line =
            |&index: &usize| lines.get(index).or_else(|| other_lines.get(index - lines.len()));
        row.members.iter().filter_map(line)
    }

    /// Of its finding's own executable.
    pub fn time_percent(&self, line: &Line) -> Option<f64> {
        let finding = line.finding.and_then(|index| self.report.findings.get(index));
        let scope = finding.map_or(Scope::TARGET, |finding| self.report.scope(finding));
        line.time_percent.map(|share| scope.share(share))
    }

    pub fn thread_name(&self, tid: Tid) -> Option<&Text> {
        self.thread_names.get(&tid)
    }

    fn groups(&self) -> Vec<Vec<usize>> {
        let mut groups: Vec<Vec<usize>> = Vec::new();
        let mut group_of_pair = HashMap::new();
        for (index, line) in self.report.lines.iter().chain(&self.report.other_lines).enumerate() {
            let group = match line.pair.filter(|_| self.display.double_cl) {
                Some(pair) => *group_of_pair.entry(pair).or_insert(groups.len()),
                None => groups.len(),
            };
            match groups.get_mut(group) {
                Some(group) => group.push(index),
                None => groups.push(vec![index]),
            }
        }
        groups
    }

    fn line_row(&self, members: Vec<usize>) -> LineRow {
        let mut row = LineRow { members, ..Default::default() };
        for line in self.members(&row).collect::<Vec<_>>() {
            row.address = Address(line.address.0 & !(self.line_bytes() - 1));
            row.verdict = row.verdict.or(line.verdict);
            row.finding = row.finding.or(line.finding);
            row.object = row.object.or_else(|| line.object());
            if let Some(share) = self.time_percent(line) {
                *row.time_percent.get_or_insert(0.0) += share;
            }
            for access in &line.accesses {
                row.totals.add(access, self.rank, self.line_bytes());
            }
        }
        row
    }

    fn shows(&self, line: &LineRow) -> bool {
        let listed = line.verdict.is_some();
        line.rank_percent >= MIN_PERCENT
            || listed && self.ranks_by_time()
            || self.display.show_all && (listed || line.totals.counters.transfers() > 0)
    }
}
