//! Builds [`Tables`] from a report, by filtering and ordering its lines as the display flags say.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use c2c_model::{Address, Counters, map_in_parallel};
use c2c_report::Report;

use super::totals::percent;
use super::{Display, LineRow, Rank, Tables, accesses};

/// perf hides a line below this share of the ranked transfers.
const MIN_PERCENT: f64 = 0.1;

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

    /// Returns the indexes of the lines of each row. Only `--double-cl` puts two lines in one row.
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
