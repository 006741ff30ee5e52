//! The table of findings.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use c2c_model::Text;
use c2c_report::{Finding, Scope};
use itertools::Itertools;

use super::lines::matches;
use crate::columns::Value::{self, Count, Percent, Time, Unknown};
use crate::tui::table::{Heading, RowId, TableData, TableRow};
use crate::tui::trends::Trends;
use crate::tui::update::Shown;
use crate::{AccessRow, LineRow, Rank, Tables};

/// A finding, with those of its lines that the tables show.
struct FindingRow<'a> {
    tables: &'a Tables,
    trends: &'a Trends,
    index: usize,
    finding: &'a Finding,
    lines: Vec<&'a LineRow>,
}

type CellValue = fn(&FindingRow) -> Value;

pub fn data(shown: &Shown, trends: &Trends, filter: &str) -> TableData {
    let tables = &*shown.tables;
    let entry = |(index, finding)| FindingRow { tables, trends, index, finding, lines: Vec::new() };
    let mut entries = tables.report.findings.iter().enumerate().map(entry).collect_vec();
    for line in &tables.lines {
        if let Some(entry) = line.finding.and_then(|index| entries.get_mut(index)) {
            entry.lines.push(line);
        }
    }
    entries.retain(|entry| entry.lines.iter().any(|line| matches(tables, line, filter)));
    if !tables.ranks_by_time() {
        entries.sort_by_key(|entry| Reverse(entry.transfers()));
    }
    let (headings, values): (_, Vec<_>) = columns(shown).into_iter().unzip();
    let row = |entry: &FindingRow| TableRow {
        id: RowId::Finding(trends.id(entry.index)),
        cells: values.iter().map(|value| value(entry)).collect(),
        verdict: Some(entry.finding.verdict),
        line: entry.lines.first().map(|line| line.index),
    };
    TableData { headings, rows: entries.iter().map(row).collect() }
}

fn columns(Shown { update, tables }: &Shown) -> Vec<(Heading, CellValue)> {
    let (report, mut columns) = (&tables.report, Vec::new());
    let mut add = |is_shown: bool, heading, value: CellValue| {
        columns.extend(is_shown.then_some((heading, value)));
    };
    let help = "False sharing: CPUs fight over different bytes of a line, and padding helps. True \
                sharing: over the same bytes, and it does not. Mixed: both. Unconfirmed: suspected, \
                on too little evidence";
    add(true, Heading::text("Verdict", help), |it| Value::text(Some(it.finding.verdict)));

    let help = "The estimated share of the target's CPU time spent waiting for these lines. The \
                details give its interval";
    let has_waste = report.findings.iter().any(|finding| finding.waste_percent.is_some());
    add(has_waste, Heading::number("Waste", help), |it| {
        it.time(it.finding.waste_percent.map(|waste| waste.estimate))
    });

    let help = "The share of the target's CPU time spent at these accesses. It is not a speed-up, \
                and time asleep on a lock is not in it";
    add(tables.has_timer(), Heading::number("Time", help), |it| it.time(it.finding.time_percent));

    let heading = Heading::number("Worst", "The same share, for the thread that suffers most");
    add(tables.has_timer(), heading, |it| it.finding.worst_thread_percent.map_or(Unknown, Time));

    let help = "The program whose CPU time those shares are of, where several ran. Findings are \
                still ranked by what they waste of the whole";
    let has_scopes = report.findings.iter().any(|it| report.scope(it).executable.is_some());
    add(has_scopes, Heading::text("Of", help), |it| Value::text(it.scope().file_name()));

    let transfer = if tables.rank == Rank::Peer { "Peer" } else { "HITM" };
    let help = "The finding's share of all sampled transfers between caches";
    add(tables.has_hardware() && !tables.has_timer(), Heading::number(transfer, help), |it| {
        Percent(it.lines.iter().map(|line| line.rank_percent).sum())
    });

    let help = "Hardware samples a second that found one of its lines in another core's cache";
    let heading = Heading::number(&format!("{transfer}/s"), help);
    add(tables.has_hardware() && report.duration_s > 0.0, heading, |it| {
        Count((it.transfers() as f64 / it.tables.report.duration_s).round() as u64)
    });

    let help = "Its cost at each of the last ten seconds, from zero to its peak";
    add(update.live.is_some(), Heading::text("Trend", help), |it| {
        Value::Text(it.trends.sparkline(it.index).into())
    });

    let help = "The variable or type, or else the mapping or the address";
    add(true, Heading::text("Object", help), |it| it.object());

    let help = "The accessing functions, busiest first";
    add(true, Heading::text("Functions", help), |it| it.names(|access| &access.function));

    let heading = Heading::number("Lines", "The cache lines that this one cause explains");
    add(true, heading, |it| Count(it.finding.line_count.max(it.lines.len()) as u64));

    let help = "The accessed variables or members, busiest first";
    add(true, Heading::text("Fields", help), |it| it.names(|access| &access.field));

    let heading = Heading::text("Source", "The accessing lines of source, busiest first");
    add(!tables.display.no_source, heading, |it| it.names(|access| &access.source));
    columns
}

impl FindingRow<'_> {
    fn scope(&self) -> Scope<'_> {
        self.tables.report.scope(self.finding)
    }

    fn time(&self, percent: Option<f64>) -> Value {
        percent.map_or(Unknown, |percent| Time(self.scope().share(percent)))
    }

    fn transfers(&self) -> u64 {
        self.lines.iter().map(|line| self.tables.rank.count(&line.totals.counters)).sum()
    }

    fn object(&self) -> Value {
        let Some(line) = self.lines.first() else { return Unknown };
        let mapping = || self.tables.members(line).find_map(|member| member.mapping.clone());
        let name = self.finding.object().or_else(mapping);
        Value::Text(name.unwrap_or_else(|| line.address.to_string().into()))
    }

    fn names(&self, name: fn(&AccessRow) -> &Option<Text>) -> Value {
        const MAX_NAMES: usize = 3;
        let mut weights = BTreeMap::<&str, (u64, u64)>::new();
        for access in self.lines.iter().flat_map(|line| &line.accesses) {
            if let Some(name) = name(access) {
                let (timer, hardware) = weights.entry(name).or_default();
                *timer += access.totals.timer_samples;
                *hardware += access.totals.counters.records;
            }
        }
        let more = (weights.len() > MAX_NAMES).then(|| format!("+{}", weights.len() - MAX_NAMES));
        let ranked = weights.iter().sorted_by_key(|(_, weight)| Reverse(**weight));
        let mut listed = ranked.take(MAX_NAMES).map(|(name, _)| *name).chain(more.as_deref());
        Value::text((!weights.is_empty()).then(|| listed.join(", ")))
    }
}
