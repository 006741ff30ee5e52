//! perf's Shared Data Cache Line Table.

use crate::tui::sheet::{Heading, Row, RowId, Sheet, cells, favouring};
use crate::{LineRow, Tables};

const FIRST: &[&str] =
    &["Address", "Verdict", "Time", "Tot Hitm", "Lcl Hitm", "Rmt Hitm", "Peer Snoop", "Object"];

pub fn sheet(tables: &Tables, filter: &str) -> Sheet {
    let mut columns = favouring(FIRST, tables.line_columns());
    // It refers to the text report.
    columns.retain(|column| column.title != "Index");
    let row = |line: &LineRow| Row {
        id: RowId::of_line(line),
        cells: cells(tables, &columns, line),
        verdict: line.verdict,
        line: Some(line.index),
    };
    Sheet {
        headings: columns.iter().map(|column| Heading::of(column)).collect(),
        rows: tables.lines.iter().filter(|line| matches(tables, line, filter)).map(row).collect(),
    }
}

/// Whether anything said about a line contains `filter`, which is in lower case.
pub fn matches(tables: &Tables, line: &LineRow, filter: &str) -> bool {
    let has = |text: &str| text.to_lowercase().contains(filter);
    let finding = line.finding.and_then(|index| tables.report.findings.get(index));
    let accesses = tables.members(line).flat_map(|member| &member.accesses);
    let mut names = (accesses
        .flat_map(|it| [it.field_text(), it.symbol.clone(), it.source.clone()]))
    .chain(tables.members(line).flat_map(|member| [member.object(), member.mapping.clone()]))
    .chain(finding.map(|finding| finding.object()))
    .flatten()
    .chain(line.totals.threads.iter().filter_map(|(_, tid)| tables.thread_name((*tid)?).cloned()));
    has(&line.address.to_string())
        || line.verdict.is_some_and(|verdict| has(&verdict.to_string()))
        || names.any(|name| has(&name))
}
