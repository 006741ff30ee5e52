//! What tests/vm/inject.c is told to inject, and what must come out.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::Value;

use crate::recordings::scenes::{L1_HIT, LOCAL_HITM, REMOTE_HITM, STORE_HIT, STORE_MISS};

pub const PATH: &str = "/tmp/script";
pub const KERNEL_SITE: u64 = 2;
const PAGE: i64 = 4096;
const COUNTERS: [(u64, &str); 5] = [
    (LOCAL_HITM, "lcl_hitm"),
    (REMOTE_HITM, "rmt_hitm"),
    (L1_HIT, "ld_l1hit"),
    (STORE_HIT, "st_l1hit"),
    (STORE_MISS, "st_l1miss"),
];

#[derive(Clone, Copy, Debug, Default)]
pub struct Burst {
    pub cpu: u64,
    pub caller: u64,
    pub site: u64,
    /// In the program's `table`, or -1 for no address.
    pub offset: i64,
    pub data_src: u64,
    pub cycles: u64,
    pub count: u64,
}

/// Figures by offset in the table, CPU, function and the figure's name.
pub type Counts = BTreeMap<(u64, u64, String, &'static str), u64>;

/// Three lines on each of four pages, which nodes 0 and 1 touch first in turn. Each line starts
/// with a HITM, from which on its counts must be exact.
pub fn contended() -> Vec<Burst> {
    let lines: Vec<_> = (0..12).map(|line| line / 3 * PAGE + line % 3 * 256).collect();
    let opening = |&offset: &i64| {
        let cpu = (offset / PAGE % 2 * 2) as u64;
        Burst { cpu, offset, data_src: LOCAL_HITM, cycles: 90, count: 30, ..Burst::default() }
    };
    let mut bursts: Vec<_> = lines.iter().map(opening).collect();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..120 {
        let data_src = COUNTERS[rng.usize(..COUNTERS.len())].0;
        let is_store = data_src & 4 != 0;
        bursts.push(Burst {
            cpu: rng.u64(..4),
            caller: rng.u64(..2),
            site: is_store.into(),
            offset: lines[rng.usize(..lines.len())] + 8 * rng.i64(0..8),
            data_src,
            cycles: if is_store { 0 } else { rng.u64(40..900) },
            count: rng.u64(1..60),
        });
    }
    bursts
}

pub fn write(bursts: &[Burst]) {
    let mut text = String::new();
    for Burst { cpu, caller, site, offset, data_src, cycles, count } in bursts {
        writeln!(text, "{cpu} {caller} {site} {offset} {data_src:x} {cycles} {count}").unwrap();
    }
    std::fs::write(PATH, text).unwrap();
}

/// With stacks, a function is written `function<caller`.
pub fn expected(bursts: &[Burst], stacks: bool) -> Counts {
    let mut counts = Counts::new();
    for burst in bursts {
        let caller = if stacks { ["<by_request", "<by_timer"][burst.caller as usize] } else { "" };
        let function = format!("{}{caller}", ["reader", "writer"][burst.site as usize]);
        let counter = COUNTERS.iter().find(|(source, _)| *source == burst.data_src).unwrap().1;
        for (name, count) in [(counter, burst.count), ("cycles", burst.count * burst.cycles)] {
            *counts.entry((burst.offset as u64, burst.cpu, function.clone(), name)).or_default() +=
                count;
        }
    }
    counts.retain(|_, count| *count > 0);
    counts
}

/// Each hardware row with its offset in the table.
pub fn rows(snapshot: &Value) -> Vec<(u64, &Value)> {
    let lines = ["lines", "other_lines"].map(|list| snapshot[list].as_array().unwrap());
    let rows = lines.into_iter().flatten().flat_map(|line| {
        let accesses = line["accesses"].as_array().unwrap().iter();
        accesses
            .map(|access| (address(&line["address"]) + access["offset"].as_u64().unwrap(), access))
    });
    let rows: Vec<_> = rows.filter(|(_, access)| !access["hardware"].is_null()).collect();
    let table = rows.iter().map(|(address, _)| address & !0xfff).min().unwrap_or(0);
    rows.into_iter().map(|(address, access)| (address - table, access)).collect()
}

pub fn found(snapshot: &Value) -> Counts {
    let mut counts = Counts::new();
    for (offset, access) in rows(snapshot) {
        let names = [&access["symbol"], &access["callers"][0]["symbol"]];
        let function = Vec::from_iter(names.into_iter().filter_map(Value::as_str)).join("<");
        let hardware = &access["hardware"];
        let cycles =
            hardware["cycles"].as_object().unwrap().values().filter_map(Value::as_u64).sum();
        let counters = COUNTERS.map(|(_, name)| (name, hardware[name].as_u64().unwrap_or(0)));
        for (name, count) in counters.into_iter().chain([("cycles", cycles)]) {
            let cpu = access["cpu"].as_u64().unwrap();
            *counts.entry((offset, cpu, function.clone(), name)).or_default() += count;
        }
    }
    counts.retain(|_, count| *count > 0);
    counts
}

pub fn address(text: &Value) -> u64 {
    u64::from_str_radix(&text.as_str().unwrap()[2..], 16).unwrap()
}
