//! The columns of the Shared Cache Line Distribution Pareto. perf's come in perf's order, and ours
//! come before the names.

use c2c_model as model;
use itertools::Itertools;

use super::Value::{self, Address, Count, Percent, Time, Unknown};
use super::{by_hitm, by_peer, nodes};
use crate::{AccessRow, Key, NodeFormat, Tables};

type Column = super::Column<AccessRow>;

impl Tables {
    /// Returns the columns of the Pareto that this report has something for.
    pub fn access_columns(&self) -> Vec<&'static Column> {
        COLUMNS.iter().filter(|column| (column.shown)(self)).collect()
    }
}

macro_rules! share {
    ($group:literal, $title:literal, $of:literal, $index:literal) => {
        Column::hardware(
            $group,
            $title,
            concat!("The row's share of the line's ", $of),
            |_, row| Percent(row.shares[$index]),
        )
    };
}

macro_rules! cycles {
    ($title:literal, $of:literal, $sum:ident, $($count:tt)+) => {
        Column::hardware("cycles", $title, concat!("Mean latency of ", $of), |_, row| {
            let mean = row.totals.cycles.$sum as f64 / row.totals.$($count)+.max(1) as f64;
            Count(mean.round_ties_even() as u64)
        })
        .width(8)
    };
}

const fn cpu_nodes(title: &'static str, help: &'static str, shown: fn(&Tables) -> bool) -> Column {
    Column::text(title, 200, help, |tables, row| nodes::of_cpus(tables, &row.totals)).when(shown)
}

fn nodes_as(tables: &Tables, format: NodeFormat) -> bool {
    tables.has_hardware() && tables.display.node_format == format
}

fn has_code(tables: &Tables) -> bool {
    tables.keys().is_empty() || tables.keys().contains(&Key::Iaddr)
}

fn any_row(tables: &Tables, has: fn(&AccessRow) -> bool) -> bool {
    tables.lines.iter().flat_map(|line| &line.accesses).any(has)
}

fn kinds(_: &Tables, row: &AccessRow) -> Value {
    Value::text((!row.kinds.is_empty()).then(|| row.kinds.iter().join(",")))
}

fn thread(tables: &Tables, row: &AccessRow) -> Value {
    Value::text(row.tid.map(|tid| tables.thread_label(tid)))
}

fn symbol(tables: &Tables, row: &AccessRow) -> Value {
    // perf's own tables have the file in a column of its own.
    let offset = row.code_offset.filter(|_| !tables.keys().is_empty());
    let name =
        offset.map(|offset| offset.to_string()).or(row.function.as_deref().map(String::from));
    let mode = match row.code_address.is_some_and(model::Address::is_kernel) {
        true => "[k] ",
        false if tables.has_hardware() => "[.] ",
        false => "",
    };
    Value::text(name.map(|name| format!("{mode}{name}")))
}

#[rustfmt::skip]
static COLUMNS: &[Column] = &[
    share!("HITM", "RmtHitm", "remote HITMs", 0).when(by_hitm),
    share!("HITM", "LclHitm", "local HITMs", 1).when(by_hitm),
    share!("Peer Snoop", "Rmt", "remote peer hits", 0).when(by_peer),
    share!("Peer Snoop", "Lcl", "local peer hits", 1).when(by_peer),
    share!("Store Refs", "L1 Hit", "stores that hit L1", 2),
    share!("Store Refs", "L1 Miss", "stores that missed L1", 3),
    share!("Store Refs", "N/A", "stores with no cache level", 4),
    Column::hardware("Data address", "Offset", "The first byte accessed",
        |_, row| Address(model::Address(row.offset.into()))).width(6),
    Column::number("", "Offset", "The first byte accessed",
        |_, row| Count(row.offset.into())).width(6).when(|tables| !tables.has_hardware()),
    Column::hardware("Data address", "Node", "The NUMA nodes that hold the data",
        |tables, row| nodes::of_memory(tables, &row.totals)).width(4),
    Column::hardware("Data address", "PA cnt", "Distinct physical lines behind the address",
        |_, row| Count(row.totals.physical.len() as u64)).width(6),
    Column::number("", "Pid", "The process", |_, row| row.pid.map_or(Unknown, |p| Count(p.0.into())))
        .when(|tables| tables.keys().contains(&Key::Pid)),
    Column::text("Tid", 24, "The thread and its name", thread)
        .when(|tables| tables.keys().contains(&Key::Tid)),
    Column::number("", "Code address", "The accessing instruction",
        |_, row| row.code_address.map_or(Unknown, Address))
        .width(18).when(|tables| tables.keys().contains(&Key::Iaddr)),
    cycles!("rmt hitm", "remote HITM loads", rmt_hitm, counters.ld_rmt_hitm()).when(by_hitm),
    cycles!("lcl hitm", "local HITM loads", lcl_hitm, counters.ld_lcl_hitm()).when(by_hitm),
    cycles!("rmt peer", "remote peer hits", rmt_peer, counters.rmt_peer).when(by_peer),
    cycles!("lcl peer", "local peer hits", lcl_peer, counters.lcl_peer).when(by_peer),
    cycles!("load", "all other loads", other_loads, other_loads()),
    Column::hardware("Total", "records", "Hardware samples",
        |_, row| Count(row.totals.counters.records)),
    Column::hardware("cpu", "cnt", "CPUs that took the hardware samples",
        |_, row| Count(row.totals.cpus.len() as u64)).width(4),
    Column::number("", "Size", "Bytes accessed",
        |_, row| row.size.map_or(Unknown, |size| Count(size.into())))
        .width(4).when(|tables| any_row(tables, |row| row.size.is_some())),
    Column::text("Kind", 14, "Load, store, or rmw: read-modify-write", kinds),
    Column::number("", "Time", "The share of the target's CPU time spent at these accesses",
        |_, row| row.time_percent.map_or(Unknown, Time)).width(6).when(Tables::has_timer),
    Column::number("", "Threads", "Threads seen making these accesses",
        |_, row| Count(row.totals.threads.len() as u64)),
    Column::text("Field", 30, "The variable or member accessed",
        |_, row| Value::text(row.field.as_ref()))
        .when(|tables| any_row(tables, |row| row.field.is_some())),
    Column::text("Symbol", 30, "The accessing function: [k] in the kernel", symbol).when(has_code),
    Column::text("Shared Object", 24, "The executable or library",
        |_, row| Value::text(row.object_file.as_ref().map(|path| path.file_name())))
        .when(|tables| tables.keys().iter().any(|key| matches!(key, Key::Iaddr | Key::Dso))),
    Column::text("Source:Line", 30, "The accessing line of source",
        |_, row| Value::text(row.source.as_ref()))
        .when(|tables| has_code(tables) && !tables.display.no_source),
    cpu_nodes("Node", "The accessing NUMA nodes", |tables| nodes_as(tables, NodeFormat::Ids)),
    cpu_nodes("Node{cpus %hitms %stores}", "Each node's CPU count and shares of the row",
        |tables| nodes_as(tables, NodeFormat::Shares) && by_hitm(tables)),
    cpu_nodes("Node{cpus %peers %stores}", "Each node's CPU count and shares of the row",
        |tables| nodes_as(tables, NodeFormat::Shares) && by_peer(tables)),
    cpu_nodes("Node{cpu list}", "Each node's accessing CPUs",
        |tables| nodes_as(tables, NodeFormat::CpuLists)),
];
