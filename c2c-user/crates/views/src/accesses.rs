//! One line's accesses, coalesced into the rows of the Pareto.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use c2c_model::{Address, Counters, Kind, Pid, Text, Tid};
use c2c_snapshot::{Access, Frame};
use rustc_hash::FxHashMap;

use super::totals::{AccessTotals, percent};
use super::{Callers, Key, LineRow, Rank, Report};

#[derive(Clone, Debug, Default)]
pub struct AccessRow {
    pub offset: u8,
    /// The largest.
    pub size: Option<u8>,
    pub kinds: BTreeSet<Kind>,
    pub field: Option<Text>,
    /// From here to `object_file`: that of one of the row's accesses. They agree only in what the
    /// rows are coalesced by.
    pub pid: Option<Pid>,
    pub tid: Option<Tid>,
    pub code_address: Option<Address>,
    pub symbol: Option<Text>,
    pub source: Option<Text>,
    pub code_offset: Option<Address>,
    pub object_file: Option<Text>,
    pub time_percent: Option<f64>,
    /// Percentages of the line's counts, in the order of [`heading_counts`].
    pub shares: [f64; 5],
    pub totals: AccessTotals,
    /// Commonest first.
    pub stacks: Vec<CallStack>,
}

#[derive(Clone, Debug)]
pub struct CallStack {
    /// Of the row's samples that have a stack.
    pub percent: f64,
    /// Innermost first, without the accessing function.
    pub frames: Arc<[Frame]>,
}

/// Remote and local transfers, then stores that hit L1, missed it, and did not say.
pub fn heading_counts(rank: Rank, counters: &Counters) -> [u64; 5] {
    let [remote, local] = rank.split(counters);
    [remote, local, counters.st_l1hit, counters.st_l1miss, counters.st_na]
}

#[derive(Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct CoalescingKey<'a> {
    offset: u8,
    pid: Option<Pid>,
    tid: Option<Tid>,
    code_address: Option<Address>,
    object_file: Option<&'a Text>,
    site: Option<(&'a Text, &'a Option<Text>, Option<Kind>)>,
}

impl<'a> CoalescingKey<'a> {
    fn new(offset: u8, access: &'a Access, keys: &[Key]) -> Self {
        let mut row = Self { offset, ..Default::default() };
        for key in keys {
            match key {
                Key::Pid => row.pid = access.pid,
                Key::Tid => row.tid = access.tid,
                Key::Iaddr => row.code_address = access.code_address,
                Key::Dso => row.object_file = access.object_file.as_ref(),
            }
        }
        match (keys, &access.symbol) {
            ([], Some(symbol)) => row.site = Some((symbol, &access.source, access.kind)),
            ([], None) => row.code_address = access.code_address,
            _ => {}
        }
        row
    }
}

pub(super) fn coalesce(report: &Report, line: &LineRow) -> Vec<AccessRow> {
    let mut groups = FxHashMap::<_, Vec<_>>::default();
    for member in report.members(line) {
        let start = (member.address.0 % report.line_bytes()) as u8;
        let timed = |access: &Access| if access.hardware.is_some() { 0 } else { access.samples };
        let timer_samples = member.accesses.iter().map(timed).sum();
        for access in &member.accesses {
            let part = percent(timed(access), timer_samples) / 100.0;
            let key = CoalescingKey::new(start + access.offset, access, report.keys());
            groups
                .entry(key)
                .or_default()
                .push((access, member.time_percent.map(|all| all * part)));
        }
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let rank = report.rank;
    let mut rows: Vec<_> =
        groups.iter().map(|(key, group)| row(report, line, key.offset, group)).collect();
    // As in perf, a row of plain loads says nothing about contention.
    rows.retain(|AccessRow { totals, .. }| {
        let counted = [totals.counters.stores, rank.count(&totals.counters), totals.timer_samples];
        totals.counters.records == 0 || totals.watch_hits > 0 || counted != [0; 3]
    });
    rows.sort_by_key(|AccessRow { offset, totals, .. }| {
        let counts = (rank.count(&totals.counters), totals.counters.hitm(), totals.timer_samples);
        (*offset, Reverse(counts))
    });
    rows
}

/// `group` pairs each access with its share of time.
fn row(report: &Report, line: &LineRow, offset: u8, group: &[(&Access, Option<f64>)]) -> AccessRow {
    let accesses = || group.iter().map(|(access, _)| *access);
    let mut totals = AccessTotals::default();
    accesses().for_each(|access| totals.add(access, report.rank, report.line_bytes()));
    let mut kinds: BTreeSet<_> = accesses().filter_map(|access| access.kind).collect();
    // Hardware sees a read-modify-write as a load and a store.
    if kinds.len() > 1 && report.keys().contains(&Key::Iaddr) {
        kinds = [Kind::Rmw].into();
    }
    let parts = heading_counts(report.rank, &totals.counters);
    let wholes = heading_counts(report.rank, &line.totals.counters);
    AccessRow {
        offset,
        size: accesses().filter_map(|access| access.size).max(),
        kinds,
        field: accesses().find_map(|access| access.field.clone()),
        pid: accesses().find_map(|access| access.pid),
        tid: accesses().find_map(|access| access.tid),
        code_address: accesses().find_map(|access| access.code_address),
        symbol: accesses().find_map(|access| access.symbol.clone()),
        source: accesses().find_map(|access| access.source.clone()),
        code_offset: accesses().find_map(|access| access.code_offset),
        object_file: accesses().find_map(|access| access.object_file.clone()),
        time_percent: group.iter().filter_map(|(_, share)| *share).reduce(|a, b| a + b),
        shares: std::array::from_fn(|i| percent(parts[i], wholes[i])),
        totals,
        stacks: commonest_stacks(accesses(), report.display.callers),
    }
}

fn commonest_stacks<'a>(
    accesses: impl Iterator<Item = &'a Access>,
    shown: Callers,
) -> Vec<CallStack> {
    // Counts from two sources are never added: the hardware's stacks win where it has any.
    let (mut timer, mut hardware) = (FxHashMap::default(), FxHashMap::default());
    for access in accesses {
        if let Some(frames) = &access.callers {
            let counts = if access.hardware.is_some() { &mut hardware } else { &mut timer };
            *counts.entry(frames).or_insert(0) += access.samples;
        }
    }
    let mut counts = Vec::from_iter(if hardware.is_empty() { timer } else { hardware });
    let total = counts.iter().map(|(_, samples)| samples).sum();
    counts.sort_by_cached_key(|(frames, samples)| {
        (Reverse(*samples), frames.iter().map(|frame| frame.address).collect::<Vec<_>>())
    });
    (counts.into_iter())
        .map(|(frames, count)| CallStack { percent: percent(count, total), frames: frames.clone() })
        .filter(|stack| stack.percent >= shown.min_percent && !stack.frames.is_empty())
        .take(shown.limit)
        .collect()
}
