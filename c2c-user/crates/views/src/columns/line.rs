//! The columns of the Shared Data Cache Line Table. perf's come in perf's order, and then ours.

use super::Value::{self, Address, Count, Percent, Time, Unknown};
use super::{by_hitm, by_peer, nodes};
use crate::{LineRow, Rank, Tables};

type Column = super::Column<LineRow>;

impl Tables {
    /// Returns the columns of the table of lines that this report has something for.
    pub fn line_columns(&self) -> Vec<&'static Column> {
        COLUMNS.iter().filter(|column| (column.shown)(self)).collect()
    }
}

macro_rules! counter {
    ($group:literal, $title:literal, $help:literal, $($counter:tt)+) => {
        Column::hardware($group, $title, $help, |_, line| Count(line.totals.counters.$($counter)+))
    };
}

const fn ranked(group: &'static str, title: &'static str, shown: fn(&Tables) -> bool) -> Column {
    let help = "The line's share of all transfers of the ranked kind";
    Column::number(group, title, help, |_, line| Percent(line.rank_percent)).when(shown)
}

fn has_store_hitm(tables: &Tables) -> bool {
    by_hitm(tables) && tables.shared.st_lcl_hitm + tables.shared.st_rmt_hitm > 0
}

#[rustfmt::skip]
static COLUMNS: &[Column] = &[
    Column::number("", "Index", "The line's number in the Pareto",
        |_, line| Count(line.index as u64)).width(5),
    Column::number("Cacheline", "Address", "The line's virtual address",
        |_, line| Address(line.address)).width(18),
    Column::hardware("Cacheline", "Node", "The NUMA nodes that hold the line",
        |tables, line| nodes::of_memory(tables, &line.totals)).width(4),
    Column::hardware("Cacheline", "PA cnt", "Distinct physical lines behind the address",
        |_, line| Count(line.totals.physical.len() as u64)).width(6),
    ranked("Tot", "Hitm", |tables| by_hitm(tables) && tables.rank == Rank::Total),
    ranked("Lcl", "Hitm", |tables| by_hitm(tables) && tables.rank == Rank::Local),
    ranked("Rmt", "Hitm", |tables| by_hitm(tables) && tables.rank == Rank::Remote),
    ranked("Peer", "Snoop", by_peer),
    Column::number("Load Hitm", "Total", "Loads that found the line modified in another cache",
        |_, line| Count(line.totals.counters.ld_lcl_hitm() + line.totals.counters.ld_rmt_hitm()))
        .when(by_hitm),
    counter!("Load Hitm", "LclHitm", "Load HITMs within a socket (AMD: a CCX)", ld_lcl_hitm())
        .when(by_hitm),
    counter!("Load Hitm", "RmtHitm", "Load HITMs across sockets (AMD: CCXs)", ld_rmt_hitm())
        .when(by_hitm),
    counter!("Load Peer", "Total", "Loads that a peer's cache served", peer()).when(by_peer),
    counter!("Load Peer", "Local", "Peer hits within a node", lcl_peer).when(by_peer),
    counter!("Load Peer", "Remote", "Peer hits across nodes", rmt_peer).when(by_peer),
    counter!("Total", "records", "Hardware samples on the line", records),
    counter!("Total", "Loads", "Sampled loads", loads),
    counter!("Total", "Stores", "Sampled stores", stores),
    counter!("Stores", "L1Hit", "Stores that hit L1", st_l1hit),
    counter!("Stores", "L1Miss", "Stores that missed L1", st_l1miss),
    counter!("Stores", "N/A", "Stores with no cache level", st_na),
    counter!("Core Load Hit", "FB", "Loads that hit a fill buffer", ld_fbhit),
    counter!("Core Load Hit", "L1", "Loads that hit L1", ld_l1hit),
    counter!("Core Load Hit", "L2", "Loads that hit L2", ld_l2hit),
    counter!("LLC Load Hit", "LclHit", "Loads that hit the last-level cache clean", ld_llchit),
    counter!("LLC Load Hit", "LclHitm", "Load HITMs within a socket (AMD: a CCX)", ld_lcl_hitm()),
    counter!("RMT Load Hit", "RmtHit", "Loads that hit a remote cache clean", rmt_hit),
    counter!("RMT Load Hit", "RmtHitm", "Load HITMs across sockets (AMD: CCXs)", ld_rmt_hitm()),
    counter!("Load Dram", "Lcl", "Loads from this node's memory", lcl_dram),
    counter!("Load Dram", "Rmt", "Loads from another node's memory", rmt_dram),
    counter!("Store Hitm", "Lcl", "Store HITMs within a socket", st_lcl_hitm).when(has_store_hitm),
    counter!("Store Hitm", "Rmt", "Store HITMs across sockets", st_rmt_hitm).when(has_store_hitm),
    Column::number("", "Time", "The share of the target's CPU time spent at accesses to the line",
        |_, line| line.time_percent.map_or(Unknown, Time)).width(6).when(Tables::has_timer),
    Column::number("", "Samples", "Timer samples at accesses to the line",
        |_, line| Count(line.totals.timer_samples)).when(Tables::has_timer),
    Column::number("", "Threads", "Threads seen using the line",
        |_, line| Count(line.totals.threads.len() as u64)),
    Column::text("Verdict", 13, "False sharing: different bytes. True sharing: the same bytes",
        |_, line| Value::text(line.verdict)),
    Column::text("Object", 40, "The variable or type that the line holds, or else its mapping",
        |tables, line| Value::text(line.object.as_ref()
            .or_else(|| tables.members(line).find_map(|member| member.mapping.as_ref())))),
];
