//! perf's function view: who waits for the shown lines, and who writes those lines.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use c2c_model::{SampleSource, Text};
use c2c_report::Access;
use itertools::Itertools;

use super::Tables;
use super::totals::percent;

/// A function that waits for some of the shown lines.
#[derive(Clone, Debug, PartialEq)]
pub struct ReaderFunction {
    pub function: Text,
    /// Its share of the load cycles on the shown lines or, without hardware, of their samples.
    pub percent: f64,
    /// The sum of its writers' stores.
    pub stores: u64,
    /// The functions that write those lines, with the most stores first.
    pub writers: Vec<WriterFunction>,
}

/// A function that writes lines which a reader waits for.
#[derive(Clone, Debug, PartialEq)]
pub struct WriterFunction {
    pub function: Text,
    /// These are hardware samples if there are any, or else watchpoint hits, or else timer samples.
    pub stores: u64,
    /// Each line is an index into [`Tables::lines`] with its stores, and the most stores come
    /// first.
    pub lines: Vec<(usize, u64)>,
}

impl Tables {
    /// Returns the functions that wait for the shown lines, worst first.
    pub fn functions(&self) -> Vec<ReaderFunction> {
        let mut readers = BTreeMap::<Text, (u64, BTreeSet<usize>)>::new();
        let mut writers_by_line = vec![BTreeMap::<Text, u64>::new(); self.lines.len()];
        for (line, writers) in self.lines.iter().zip(&mut writers_by_line) {
            for access in self.members(line).flat_map(|member| &member.accesses) {
                let (waited, stores) = self.waits_and_stores(access);
                if waited > 0 {
                    let (all_waits, lines) = readers.entry(function(access)).or_default();
                    *all_waits += waited;
                    lines.insert(line.index);
                }
                if stores > 0 {
                    *writers.entry(function(access)).or_default() += stores;
                }
            }
        }
        let total = readers.values().map(|(waited, _)| waited).sum();
        let reader = |(function, (waited, lines))| {
            let writers = writers_of(&lines, &writers_by_line);
            let stores = writers.iter().map(|writer| writer.stores).sum();
            ReaderFunction { function, percent: percent(waited, total), stores, writers }
        };
        readers.into_iter().map(reader).sorted_by(|a, b| b.percent.total_cmp(&a.percent)).collect()
    }

    fn waits_and_stores(&self, access: &Access) -> (u64, u64) {
        match &access.hardware {
            Some(hardware) => {
                let c = &hardware.cycles;
                let cycles = c.rmt_hitm + c.lcl_hitm + c.rmt_peer + c.lcl_peer + c.other_loads;
                (cycles, hardware.counters.stores)
            }
            None if self.has_hardware() => (0, 0),
            None if !access.writes() => (access.samples, 0),
            None if self.report.sources.contains(&SampleSource::Watchpoint) => {
                (access.samples, access.watch_hits)
            }
            None => (access.samples, access.samples),
        }
    }
}

fn writers_of(
    lines: &BTreeSet<usize>,
    writers_by_line: &[BTreeMap<Text, u64>],
) -> Vec<WriterFunction> {
    let mut written = BTreeMap::<&Text, Vec<_>>::new();
    for &line in lines {
        for (function, stores) in writers_by_line.get(line).into_iter().flatten() {
            written.entry(function).or_default().push((line, *stores));
        }
    }
    let writer = |(function, mut lines): (&Text, Vec<(usize, u64)>)| {
        lines.sort_by_key(|(_, stores)| Reverse(*stores));
        WriterFunction {
            function: function.clone(),
            stores: lines.iter().map(|line| line.1).sum(),
            lines,
        }
    };
    written.into_iter().map(writer).sorted_by_key(|writer| Reverse(writer.stores)).collect()
}

fn function(access: &Access) -> Text {
    let name = access.symbol.clone().or_else(|| Some(access.frame()?.function()));
    name.unwrap_or_else(|| "unknown".into())
}
