//! The table of findings.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use c2c_model::Text;
use c2c_report::Finding;

use super::lines::matches;
use crate::columns::Value::{self, Count, Percent, Time, Unknown};
use crate::tui::sheet::{Heading, Row, RowId, Sheet};
use crate::tui::trends::Trends;
use crate::tui::update::Shown;
use crate::{AccessRow, LineRow, Rank, Tables};

/// A finding, with those of its lines that the report shows.
struct Entry<'a> {
    index: usize,
    finding: &'a Finding,
    lines: Vec<&'a LineRow>,
}

type Cell<'a> = Box<dyn Fn(&Entry) -> Value + 'a>;

pub fn sheet(shown: &Shown, trends: &Trends, filter: &str) -> Sheet {
    let tables = &*shown.tables;
    let findings = tables.report.findings.iter().enumerate();
    let mut entries: Vec<_> =
        findings.map(|(index, finding)| Entry { index, finding, lines: Vec::new() }).collect();
    for line in &tables.lines {
        if let Some(entry) = line.finding.and_then(|index| entries.get_mut(index)) {
            entry.lines.push(line);
        }
    }
    entries.retain(|entry| entry.lines.iter().any(|line| matches(tables, line, filter)));
    if !tables.ranks_by_time() {
        entries.sort_by_key(|entry| Reverse(entry.transfers(tables)));
    }
    let (headings, values): (_, Vec<_>) = columns(shown, trends).into_iter().unzip();
    let row = |entry: &Entry| Row {
        id: RowId::Finding(trends.id(entry.index)),
        cells: values.iter().map(|value| value(entry)).collect(),
        verdict: Some(entry.finding.verdict),
        line: entry.lines.first().map(|line| line.index),
    };
    Sheet { headings, rows: entries.iter().map(row).collect() }
}

fn columns<'a>(
    Shown { update, tables }: &'a Shown,
    trends: &'a Trends,
) -> Vec<(Heading, Cell<'a>)> {
    let mut columns = Vec::new();
    let mut add = |shown: bool, heading, value: Cell<'a>| {
        columns.extend(shown.then_some((heading, value)));
    };
    let transfer = if tables.rank == Rank::Peer { "Peer" } else { "HITM" };
    let is_live = update.live.is_some();
    add(
        true,
        Heading::text(
            "Verdict",
            "False sharing: CPUs fight over different bytes of a line, and padding helps. True \
             sharing: over the same bytes, and it does not. Mixed: both. Unconfirmed: suspected, \
             on too little evidence",
        ),
        Box::new(|entry| Value::Text(entry.finding.verdict.to_string().into())),
    );
    add(
        tables.report.findings.iter().any(|finding| finding.waste_percent.is_some()),
        Heading::number(
            "Waste",
            "The estimated share of the target's CPU time spent waiting for these lines. The details \
             give its interval",
        ),
        Box::new(|entry| {
            entry.finding.waste_percent.map_or(Unknown, |it| entry.time(tables, it.estimate))
        }),
    );
    add(
        tables.has_timer(),
        Heading::number(
            "Time",
            "The share of the target's CPU time spent at these accesses. It is not a speed-up, and \
             time asleep on a lock is not in it",
        ),
        Box::new(|entry| entry.finding.time_percent.map_or(Unknown, |it| entry.time(tables, it))),
    );
    add(
        tables.has_timer(),
        Heading::number("Worst", "The same share, for the thread that suffers most"),
        Box::new(|entry| entry.finding.worst_thread_percent.map_or(Unknown, Time)),
    );
    add(
        tables.report.findings.iter().any(|it| tables.report.scope(it).executable.is_some()),
        Heading::text(
            "Of",
            "The program whose CPU time those shares are of, where several ran. Findings are still \
             ranked by what they waste of the whole",
        ),
        Box::new(|entry| {
            let name = tables.report.scope(entry.finding).file_name();
            name.map_or(Unknown, |name| Value::Text(name.into()))
        }),
    );
    add(
        tables.has_hardware() && !tables.has_timer(),
        Heading::number(transfer, "The finding's share of all sampled transfers between caches"),
        Box::new(|entry| Percent(entry.lines.iter().map(|line| line.rank_percent).sum())),
    );
    let seconds = tables.report.duration_s;
    add(
        tables.has_hardware() && seconds > 0.0,
        Heading::number(
            &format!("{transfer}/s"),
            "Hardware samples a second that found one of its lines in another core's cache",
        ),
        Box::new(move |entry| Count((entry.transfers(tables) as f64 / seconds).round() as u64)),
    );
    add(
        is_live,
        Heading::text("Trend", "Its cost at each of the last ten seconds, from zero to its peak"),
        Box::new(|entry| Value::Text(trends.sparkline(entry.index).into())),
    );
    add(
        true,
        Heading::text("Object", "The variable or type, or else the mapping or the address"),
        Box::new(|entry| entry.object(tables)),
    );
    add(
        true,
        Heading::text("Functions", "The accessing functions, busiest first"),
        Box::new(|entry| entry.names(|access| &access.function)),
    );
    add(
        true,
        Heading::number("Lines", "The cache lines that this one cause explains"),
        Box::new(|entry| Count(entry.finding.line_count.max(entry.lines.len()) as u64)),
    );
    add(
        true,
        Heading::text("Fields", "The accessed variables or members, busiest first"),
        Box::new(|entry| entry.names(|access| &access.field)),
    );
    add(
        !tables.display.no_source,
        Heading::text("Source", "The accessing lines of source, busiest first"),
        Box::new(|entry| entry.names(|access| &access.source)),
    );
    columns
}

impl Entry<'_> {
    fn time(&self, tables: &Tables, percent: f64) -> Value {
        Time(tables.report.scope(self.finding).share(percent))
    }

    fn transfers(&self, tables: &Tables) -> u64 {
        self.lines.iter().map(|line| tables.rank.count(&line.totals.counters)).sum()
    }

    fn object(&self, tables: &Tables) -> Value {
        let Some(line) = self.lines.first() else { return Unknown };
        let mapping = || tables.members(line).find_map(|member| member.mapping.clone());
        let name = self.finding.object().or_else(mapping);
        Value::Text(name.unwrap_or_else(|| line.address.to_string().into()))
    }

    fn names(&self, name: fn(&AccessRow) -> &Option<Text>) -> Value {
        const MOST: usize = 3;
        let mut weights = BTreeMap::<&str, (u64, u64)>::new();
        for access in self.lines.iter().flat_map(|line| &line.accesses) {
            if let Some(name) = name(access) {
                let (timer, hardware) = weights.entry(name).or_default();
                *timer += access.totals.timer_samples;
                *hardware += access.totals.counters.records;
            }
        }
        let mut names = Vec::from_iter(weights);
        names.sort_by_key(|(_, weight)| Reverse(*weight));
        let listed: Vec<_> = names.iter().take(MOST).map(|(name, _)| *name).collect();
        match names.len() {
            0 => Unknown,
            1..=MOST => Value::Text(listed.join(", ").into()),
            all => Value::Text(format!("{}, +{}", listed.join(", "), all - MOST).into()),
        }
    }
}
