//! The three blocks of totals that open a report with hardware samples.

use std::fmt::Display;
use std::io::{self, Write};

use c2c_model::Counters;
use itertools::Itertools;

use super::grid::section;
use crate::totals::share_text;
use crate::{Rank, Tables};

pub fn write(tables: &Tables, all: &Counters, out: &mut dyn Write) -> io::Result<()> {
    section("Trace Event Information", out)?;
    loads(all, out)?;
    stores(all, out)?;
    // A live run only totals most samples, and so never looks their addresses up.
    let unmapped = if tables.report.from_recording { all.nomap.to_string() } else { "n/a".into() };
    figures([("No Page Map Rejects", unmapped)], out)?;
    figures([("Unable to parse data source", all.noparse)], out)?;
    section("Global Shared Cache Line Event Information", out)?;
    shared_lines(tables, out)?;
    section("c2c details", out)?;
    details(tables, out)
}

fn loads(c: &Counters, out: &mut dyn Write) -> io::Result<()> {
    let misses = [
        ("LLC Misses to Local DRAM", c.lcl_dram),
        ("LLC Misses to Remote DRAM", c.rmt_dram),
        ("LLC Misses to Remote cache (HIT)", c.rmt_hit),
        ("LLC Misses to Remote cache (HITM)", c.ld_rmt_hitm()),
    ];
    let all_misses = misses.iter().map(|(_, count)| count).sum();
    let counts = [
        ("Total records", c.records),
        ("Locked Load/Store Operations", c.locks),
        ("Load Operations", c.loads),
        ("Loads - uncacheable", c.ld_uncache),
        ("Loads - IO", c.ld_io),
        ("Loads - Miss", c.ld_miss),
        ("Loads - no mapping", c.ld_noadrs),
        ("Load Fill Buffer Hit", c.ld_fbhit),
        ("Load L1D hit", c.ld_l1hit),
        ("Load L2D hit", c.ld_l2hit),
        ("Load LLC hit", c.ld_llchit + c.ld_lcl_hitm()),
        ("Load Local HITM", c.ld_lcl_hitm()),
        ("Load Remote HITM", c.ld_rmt_hitm()),
        ("Load Remote HIT", c.rmt_hit),
        ("Load Local DRAM", c.lcl_dram),
        ("Load Remote DRAM", c.rmt_dram),
        ("Load MESI State Exclusive", c.ld_excl),
        ("Load MESI State Shared", c.ld_shared),
        ("Load LLC Misses", all_misses),
        ("Load access blocked by data", c.blk_data),
        ("Load access blocked by address", c.blk_addr),
        ("Load HIT Local Peer", c.lcl_peer),
        ("Load HIT Remote Peer", c.rmt_peer),
    ];
    figures(counts, out)?;
    figures(misses.map(|(label, count)| (label, share_text(count, all_misses))), out)
}

fn stores(c: &Counters, out: &mut dyn Write) -> io::Result<()> {
    let counts = [
        ("Store Operations", c.stores),
        ("Store - uncacheable", c.st_uncache),
        ("Store - no mapping", c.st_noadrs),
        ("Store L1D Hit", c.st_l1hit),
        ("Store L1D Miss", c.st_l1miss),
        ("Store No available memory level", c.st_na),
    ];
    figures(counts, out)?;
    // Most CPUs cannot report these, and a zero would claim that there were none.
    if c.st_lcl_hitm + c.st_rmt_hitm > 0 {
        figures([("Store Local HITM", c.st_lcl_hitm), ("Store Remote HITM", c.st_rmt_hitm)], out)?;
    }
    Ok(())
}

fn shared_lines(tables: &Tables, out: &mut dyn Write) -> io::Result<()> {
    let c = &tables.shared;
    let counts = [
        ("Total Shared Cache Lines", tables.shared_lines),
        ("Load HITs on shared lines", c.loads),
        ("Fill Buffer Hits on shared lines", c.ld_fbhit),
        ("L1D hits on shared lines", c.ld_l1hit),
        ("L2D hits on shared lines", c.ld_l2hit),
        ("LLC hits on shared lines", c.ld_llchit + c.ld_lcl_hitm()),
        ("Load hits on peer cache or nodes", c.peer()),
        ("Locked Access on shared lines", c.locks),
        ("Blocked Access on shared lines", c.blk_data + c.blk_addr),
        ("Store HITs on shared lines", c.stores),
        ("Store L1D hits on shared lines", c.st_l1hit),
        ("Store No available memory level", c.st_na),
        ("Total Merged records", c.ld_lcl_hitm() + c.ld_rmt_hitm() + c.stores),
    ];
    figures(counts, out)
}

fn details(tables: &Tables, out: &mut dyn Write) -> io::Result<()> {
    for (index, event) in tables.report.events.iter().enumerate() {
        labelled(if index == 0 { "Events" } else { "" }, event, out)?;
    }
    let order = match tables.rank {
        _ if tables.ranks_by_time() => "CPU time",
        Rank::Total => "Total HITMs",
        Rank::Local => "Local HITMs",
        Rank::Remote => "Remote HITMs",
        Rank::Peer => "Peer Snoop",
    };
    labelled("Cachelines sort on", order, out)?;
    let keys = tables.keys().iter().map(|key| key.name()).join(",");
    labelled("Cacheline data grouping", format_args!("offset,{keys}"), out)
}

fn figures<const N: usize>(rows: [(&str, impl Display); N], out: &mut dyn Write) -> io::Result<()> {
    rows.iter().try_for_each(|(label, value)| labelled(label, format_args!("{value:>10}"), out))
}

fn labelled(label: &str, value: impl Display, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "  {label:<34}: {value}")
}
