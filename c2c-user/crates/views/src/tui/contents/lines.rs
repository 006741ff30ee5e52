//! perf's Shared Data Cache Line Table.

use crate::tui::table::{Heading, RowId, TableData, TableRow, cells, to_front};
use crate::{LineRow, Tables};

const FIRST: &[&str] =
    &["Address", "Verdict", "Time", "Tot Hitm", "Lcl Hitm", "Rmt Hitm", "Peer Snoop", "Object"];

pub fn data(tables: &Tables, filter: &str) -> TableData {
    let mut columns = to_front(FIRST, tables.line_columns());
    // The index only refers to the Pareto of the text report.
    columns.retain(|column| column.title != "Index");
    let row = |line: &LineRow| TableRow {
        id: RowId::of_line(line),
        cells: cells(tables, &columns, line),
        verdict: line.verdict,
        line: Some(line.index),
    };
    TableData {
        headings: columns.iter().map(|column| Heading::of(column)).collect(),
        rows: tables.lines.iter().filter(|line| matches(tables, line, filter)).map(row).collect(),
    }
}

/// Returns whether anything that is said about a line contains `filter`, which is in lower case.
pub fn matches(tables: &Tables, line: &LineRow, filter: &str) -> bool {
    let has = |text: &str| text.to_lowercase().contains(filter);
    let finding = line.finding.and_then(|index| tables.report.findings.get(index));
    let accesses = tables.members(line).flat_map(|member| &member.accesses);
    let of_accesses =
        accesses.flat_map(|it| [it.field_text(), it.symbol.clone(), it.source.clone()]);
    let of_lines = tables.members(line).flat_map(|it| [it.object(), it.mapping.clone()]);
    let threads = line.totals.threads.iter().map(|(_, tid)| tables.thread_name((*tid)?).cloned());
    let names = of_accesses.chain(of_lines).chain(finding.map(|it| it.object())).chain(threads);
    has(&line.address.to_string())
        || line.verdict.is_some_and(|verdict| has(&verdict.to_string()))
        || names.flatten().any(|name| has(&name))
}
