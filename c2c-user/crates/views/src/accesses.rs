//! Coalesces one line's accesses into the rows of the Pareto, which is perf's table of the accesses
//! to each line.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use c2c_model::{AccessKind, Address, Pid, Text, Tid};
use c2c_report::{Access, Frame};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::rows::{AccessRow, CallStack, LineRow, Tables, heading_counts};
use super::totals::{AccessTotals, percent};
use super::{CallerOptions, Key};

#[derive(Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct CoalescingKey<'a> {
    offset: u8,
    pid: Option<Pid>,
    tid: Option<Tid>,
    code_address: Option<Address>,
    object_file: Option<&'a Text>,
    site: Option<(&'a Text, &'a Option<Text>, Option<AccessKind>)>,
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

pub(super) fn coalesce(tables: &Tables, line: &LineRow) -> Vec<AccessRow> {
    let by_instruction = tables.keys().iter().any(|key| matches!(key, Key::Iaddr | Key::Dso));
    let members = tables.members(line).map(|member| {
        let is_moved =
            by_instruction && member.accesses.iter().any(|it| it.called().next().is_some());
        let moved = is_moved.then(|| member.accesses.iter().map(at_its_instruction).collect());
        (member, moved.map_or(Cow::Borrowed(&member.accesses[..]), Cow::Owned))
    });
    let members: Vec<_> = members.collect();
    let mut groups = FxHashMap::<_, Vec<_>>::default();
    for (member, accesses) in &members {
        let start = (member.address.0 % tables.line_bytes()) as u8;
        let timed = |access: &Access| if access.hardware.is_some() { 0 } else { access.samples };
        let timer_samples = accesses.iter().map(timed).sum();
        let time_percent = tables.time_percent(member);
        for access in accesses.iter() {
            let part = percent(timed(access), timer_samples) / 100.0;
            let key = CoalescingKey::new(start + access.offset, access, tables.keys());
            groups.entry(key).or_default().push((access, time_percent.map(|all| all * part)));
        }
    }
    let groups = groups.into_iter().sorted_unstable_by(|a, b| a.0.cmp(&b.0));
    let mut rows = groups.map(|(key, group)| row(tables, line, key.offset, &group)).collect_vec();
    let rank = tables.rank;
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

/// Moves an access to the accessing instruction, whoever called that, which is where perf shows it.
fn at_its_instruction(access: &Access) -> Access {
    let mut called = access.called().cloned();
    let Some(Frame { address, symbol, source, object_file, code_offset, .. }) = called.next()
    else {
        return access.clone();
    };
    let outer = access.callers.iter().flat_map(|callers| callers.iter().cloned());
    let callers = Some(called.chain(access.frame()).chain(outer).collect());
    let code_address = access.code_address.and(Some(address));
    let rest = Access { via: None, callers, ..access.clone() };
    Access { code_address, symbol, source, object_file, code_offset, ..rest }
}

/// Returns an access's `file:line`, marked if that is only of nearby code.
pub fn source(access: &Access) -> Option<Text> {
    let source = access.source.clone()?;
    Some(if access.source_is_near { format!("near {source}").into() } else { source })
}

/// Totals a group of accesses, each of which comes with its share of time.
fn row(tables: &Tables, line: &LineRow, offset: u8, group: &[(&Access, Option<f64>)]) -> AccessRow {
    let accesses = || group.iter().map(|(access, _)| *access);
    let mut totals = AccessTotals::default();
    accesses().for_each(|access| totals.add(access, tables.rank, tables.line_bytes()));
    let mut kinds: BTreeSet<_> = accesses().filter_map(|access| access.kind).collect();
    // Hardware sees a read-modify-write as a load and a store.
    if kinds.len() > 1 && tables.keys().contains(&Key::Iaddr) {
        kinds = [AccessKind::Rmw].into();
    }
    let parts = heading_counts(tables.rank, &totals.counters);
    let wholes = heading_counts(tables.rank, &line.totals.counters);
    AccessRow {
        offset,
        size: accesses().filter_map(|access| access.size).max(),
        kinds,
        field: accesses().find_map(|access| access.field_text()),
        pid: accesses().find_map(|access| access.pid),
        tid: accesses().find_map(|access| access.tid),
        code_address: accesses().find_map(|access| access.code_address),
        function: (accesses().find_map(|access| access.symbol.clone()))
            .or_else(|| accesses().find_map(|access| Some(access.frame()?.function()))),
        through: accesses().find_map(|access| Some(access.via.as_ref()?.last()?.function())),
        source: accesses().find_map(source),
        code_offset: accesses().find_map(|access| access.code_offset),
        object_file: accesses().find_map(|access| access.object_file.clone()),
        time_percent: group.iter().filter_map(|(_, share)| *share).reduce(|a, b| a + b),
        shares: std::array::from_fn(|i| percent(parts[i], wholes[i])),
        totals,
        stacks: commonest_stacks(group, tables.display.callers),
    }
}

fn commonest_stacks(group: &[(&Access, Option<f64>)], shown: CallerOptions) -> Vec<CallStack> {
    // Counts from two sources are never added. The hardware's stacks win where it has any, and then
    // those that go furthest.
    let [mut hits, mut timer, mut hardware] = std::array::from_fn(|_| FxHashMap::default());
    for (access, frames) in group.iter().filter_map(|(it, _)| Some((it, it.callers.as_ref()?))) {
        let samples = if access.hardware.is_some() { &mut hardware } else { &mut timer };
        for (counts, count) in [(samples, access.samples), (&mut hits, access.watch_hits)] {
            if count > 0 {
                *counts.entry(frames).or_insert(0) += count;
            }
        }
    }
    let depth = |counts: &FxHashMap<&Arc<[Frame]>, u64>| counts.keys().map(|it| it.len()).max();
    let deeper = if depth(&hits) > depth(&timer) { hits } else { timer };
    let mut counts = Vec::from_iter(if hardware.is_empty() { deeper } else { hardware });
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
