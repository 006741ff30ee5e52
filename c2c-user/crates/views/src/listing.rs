//! A finding's instructions, with their samples.

use c2c_report::{Finding, Instruction, Listing};
use itertools::Itertools;

use crate::row_style::RowStyle;

const TITLES: [&str; 4] = ["Timer", "HITM", "Samples", "Hits"];

pub const NONE: &str = "There are no instructions here. They are kept for the 20 worst findings, \
                        and need a binary that can be read: code from a JIT has none, and the \
                        kernel's needs --vmlinux.";

pub fn title(listing: &Listing) -> String {
    let file = listing.object_file.as_deref().unwrap_or("its file");
    format!("{} in {file}", listing.function.as_deref().unwrap_or("A function with no name"))
}

/// Explains what the columns mean.
pub fn key(finding: &Finding) -> String {
    let meanings = [
        "Timer: the timer's samples",
        "HITM: hardware samples from another core's cache",
        "Samples: all hardware samples",
        "Hits: watchpoint hits",
    ];
    let all = meanings.into_iter().zip(columns(&finding.listings));
    let shown = all.filter_map(|(meaning, is_shown)| is_shown.then_some(meaning)).join("; ");
    format!("{shown}. They count only this finding's listed lines.")
}

pub fn text(listing: &Listing, shows_source: bool) -> Vec<(RowStyle, String)> {
    let shown = columns(std::slice::from_ref(listing));
    let cells = |texts: [String; 4]| {
        texts.iter().zip(shown).filter(|it| it.1).map(|(text, _)| format!("{text:>8}")).join("")
    };
    let (blank, titles) = (cells(Default::default()), cells(TITLES.map(String::from)));
    let mut rows = vec![(RowStyle::Heading, format!("{titles}  {:>10}  Instruction", "Address"))];
    for instruction in &listing.instructions {
        let Instruction { address, text, source, follows_gap, .. } = instruction;
        rows.extend(follows_gap.then(|| (RowStyle::Remark, format!("{blank}  {:>10}", "..."))));
        let source = source.iter().filter(|_| shows_source);
        rows.extend(source.map(|it| (RowStyle::Remark, format!("{blank}  {:10}  # {it}", ""))));
        let (counts, address) = (instruction.counts(), address.to_string());
        let (style, margin) = match counts == [0; 4] {
            true => (RowStyle::Plain, format!("{blank}  ")),
            false => (RowStyle::Marked, cells(counts.map(|it| it.to_string())) + " >"),
        };
        rows.push((style, format!("{margin}{address:>10}  {text}")));
    }
    rows
}

/// Returns whether each of the counts is ever above zero.
fn columns(listings: &[Listing]) -> [bool; 4] {
    let all = || listings.iter().flat_map(|listing| &listing.instructions);
    std::array::from_fn(|column| all().any(|it| it.counts()[column] > 0))
}
