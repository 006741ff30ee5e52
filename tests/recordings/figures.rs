//! Compares every number in a report of ours with perf's, allowing only for the differences that
//! docs/internals/perf-c2c.md lists.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use crate::support::{c2c_live, succeed};

type Cells = Vec<String>;

#[derive(Debug, Default)]
pub struct Figures {
    pub totals: BTreeMap<String, String>,
    /// In order, each from its address on.
    pub lines: Vec<Cells>,
    /// By address: the heading's counts, and the rows.
    pub pareto: BTreeMap<String, (Cells, Vec<Cells>)>,
}

// Places in a row of the line table, and in one of the Pareto.
const LINE_CELLS: usize = 22;
const LINE_PA_COUNT: usize = 2;
const LINE_SHARE: usize = 3;
const LINE_RECORDS: usize = 7;
const LINE_LOADS: usize = 8;
const LINE_REMOTE_HITM: usize = 19;
const LINE_REMOTE_DRAM: usize = 21;
const ROW_PA_COUNT: usize = 7;

pub fn perf_report(file: &Path, flags: &str) -> String {
    let mut perf = Command::new(std::env::var_os("PERF").unwrap_or("perf".into()));
    perf.args(["c2c", "report", "--stdio", "--no-source", "-i"]).arg(file);
    succeed(perf.args(flags.split_whitespace()))
}

pub fn our_report(file: &Path, flags: &str) -> String {
    let mut ours = c2c_live();
    ours.args(["report", "--stdio", "--no-source", "-i"]).arg(file);
    succeed(ours.args(flags.split_whitespace()))
}

impl Figures {
    pub fn parse(report: &str) -> Self {
        let mut figures = Self::default();
        let (mut section, mut address, mut keys) = ("", String::new(), 0);
        // Kind and Threads, which could be taken for a node.
        let own_cells = if report.contains("Threads  Node") { 2 } else { 0 };
        for text in report.lines().skip_while(|text| !text.starts_with("=====")) {
            let cells: Cells = text.split_whitespace().map(Into::into).collect();
            if let Some(title) = ["Information", "c2c details", "Line Table", "Pareto"]
                .into_iter()
                .find(|title| text.trim_end().ends_with(title))
            {
                section = title;
            } else if let ("Information" | "c2c details", Some((label, value))) =
                (section, text.split_once(" :").or(text.split_once(": ")))
            {
                let entry = figures.totals.entry(format!("{section}: {}", label.trim()));
                entry.or_default().push_str(&value.trim().replace("-nan%", "n/a"));
                keys = value.matches(',').count() - value.matches("dso").count();
            } else if !text.trim_start().starts_with(|c: char| c.is_ascii_digit()) {
                continue;
            } else if section == "Line Table" {
                figures.lines.push(cells[1..=LINE_CELLS].to_vec());
            } else if cells[0].ends_with('%') {
                let mut row = cells[..13 + keys].to_vec();
                row.push(nodes(&cells[13 + keys + own_cells..]));
                figures.pareto.get_mut(&address).unwrap().1.push(row);
            } else {
                address = cells[6].clone();
                figures.pareto.insert(address.clone(), (cells[1..6].to_vec(), Vec::new()));
            }
        }
        figures
    }

    pub fn total(&self, label: &str) -> u64 {
        self.totals[&format!("Information: {label}")].parse().unwrap()
    }

    /// Takes back perf's second count, as remote DRAM, of each remote HITM on Intel.
    pub fn without_double_counts(mut self) -> Self {
        let twice = self.total("Load Remote HITM");
        for label in ["Load Remote DRAM", "Load MESI State Exclusive", "Load LLC Misses"] {
            let once = self.total(label) - twice;
            self.totals.insert(format!("Information: {label}"), once.to_string());
        }
        for (share, count) in [
            ("Local DRAM", "Load Local DRAM"),
            ("Remote DRAM", "Load Remote DRAM"),
            ("Remote cache (HIT)", "Load Remote HIT"),
            ("Remote cache (HITM)", "Load Remote HITM"),
        ] {
            let percent = 100.0 * self.total(count) as f64 / self.total("Load LLC Misses") as f64;
            self.totals
                .insert(format!("Information: LLC Misses to {share}"), format!("{percent:.1}%"));
        }
        for line in &mut self.lines {
            let twice = number(&line[LINE_REMOTE_HITM]);
            for cell in [LINE_RECORDS, LINE_LOADS, LINE_REMOTE_DRAM] {
                line[cell] = (number(&line[cell]) - twice).to_string();
            }
        }
        for (heading, rows) in self.pareto.values_mut() {
            for row in rows {
                let twice = (number(&row[0]) * number(&heading[0]) / 100.0).round();
                let records = row.len() - 3;
                row[records] = (number(&row[records]) - twice).to_string();
            }
        }
        self
    }

    pub fn assert_agrees_with(mut self, mut perf: Self, case: &str) {
        for (label, value) in &perf.totals {
            assert_eq!(self.totals.get(label), Some(value), "{case}: {label}");
        }
        assert!(perf.totals.len() > 48, "{case}: perf printed no totals");
        let ranking =
            |of: &Self| Vec::from_iter(of.lines.iter().map(|line| line[LINE_SHARE].clone()));
        assert_eq!(ranking(&self), ranking(&perf), "{case}: the order of lines");
        self.make_comparable();
        perf.make_comparable();
        for (ours, perfs) in self.lines.iter().zip(&perf.lines) {
            assert_eq!(ours, perfs, "{case}");
        }
        assert!(self.pareto.keys().eq(perf.pareto.keys()), "{case}: the lines of the Pareto");
        for (address, (heading, rows)) in &perf.pareto {
            let (our_heading, our_rows) = &self.pareto[address];
            assert_eq!((our_heading, our_rows.len()), (heading, rows.len()), "{case}: {address}");
            for (ours, perfs) in our_rows.iter().zip(rows) {
                // perf keeps a running mean, which can round a half the other way.
                let means = ours.len() - 6..ours.len() - 3;
                for (cell, (a, b)) in ours.iter().zip(perfs).enumerate() {
                    let near = means.contains(&cell) && (number(a) - number(b)).abs() <= 1.0;
                    assert!(a == b || near, "{case}: {address}\n{ours:?}\n{perfs:?}");
                }
            }
        }
    }

    /// Orders what ties in rank, and leaves out PA cnt, where perf counts changes of address.
    fn make_comparable(&mut self) {
        self.lines.iter_mut().for_each(|line| line[LINE_PA_COUNT].clear());
        self.lines.sort();
        for (_, rows) in self.pareto.values_mut() {
            rows.iter_mut().for_each(|row| row[ROW_PA_COUNT].clear());
            rows.sort_by_key(|row| {
                (row[5..row.len() - 6].to_vec(), row[..5].to_vec(), row.last().cloned())
            });
        }
    }
}

fn number(cell: &str) -> f64 {
    cell.trim_end_matches('%').parse().unwrap()
}

/// The last column, in any of its three forms.
fn nodes(cells: &[String]) -> String {
    let plain =
        || cells.iter().rposition(|cell| cell.parse::<u8>().is_err()).map_or(0, |at| at + 1);
    cells[cells.iter().position(|cell| cell.contains('{')).unwrap_or_else(plain)..].join(" ")
}
