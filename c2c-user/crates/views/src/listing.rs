//! A finding's instructions, with their samples.

use c2c_report::{Finding, Instruction, Listing};

const TITLES: [&str; 4] = ["Timer", "HITM", "Samples", "Hits"];

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Heading,
    /// A source line, or a gap.
    Remark,
    Plain,
    Sampled,
}

pub const NONE: &str = "There are no instructions here. They are kept for the 20 worst findings, \
                        and need a binary that can be read: code from a JIT has none, and the \
                        kernel's needs --vmlinux.";

pub fn title(listing: &Listing) -> String {
    let file = listing.object_file.as_deref().unwrap_or("its file");
    format!("{} in {file}", listing.function.as_deref().unwrap_or("A function with no name"))
}

/// What the columns mean.
pub fn key(finding: &Finding) -> String {
    let meanings = [
        "Timer: the timer's samples",
        "HITM: hardware samples from another core's cache",
        "Samples: all hardware samples",
        "Hits: watchpoint hits",
    ];
    let shown =
        meanings.into_iter().zip(columns(&finding.listings)).filter(|(_, is_shown)| *is_shown);
    format!(
        "{}. They count only this finding's listed lines.",
        Vec::from_iter(shown.map(|it| it.0)).join("; ")
    )
}

pub fn text(listing: &Listing, shows_source: bool) -> Vec<(Style, String)> {
    let shown = columns(std::slice::from_ref(listing));
    let cells = |texts: [String; 4]| {
        texts
            .iter()
            .zip(shown)
            .filter(|(_, it)| *it)
            .map(|(text, _)| format!("{text:>8}"))
            .collect::<String>()
    };
    let blank = cells(Default::default());
    let mut rows = vec![(
        Style::Heading,
        format!("{}  {:>10}  Instruction", cells(TITLES.map(String::from)), "Address"),
    )];
    for instruction @ Instruction { address, text, source, follows_gap, .. } in
        &listing.instructions
    {
        rows.extend(follows_gap.then(|| (Style::Remark, format!("{blank}  {:>10}", "..."))));
        let source = source.iter().filter(|_| shows_source);
        rows.extend(
            source.map(|source| (Style::Remark, format!("{blank}  {:10}  # {source}", ""))),
        );
        let (counts, address) = (instruction.counts(), address.to_string());
        rows.push(match counts == [0; 4] {
            true => (Style::Plain, format!("{blank}  {address:>10}  {text}")),
            false => (
                Style::Sampled,
                format!("{} >{address:>10}  {text}", cells(counts.map(|it| it.to_string()))),
            ),
        });
    }
    rows
}

/// Whether each of the counts is ever above zero.
fn columns(listings: &[Listing]) -> [bool; 4] {
    let all = || listings.iter().flat_map(|listing| &listing.instructions);
    std::array::from_fn(|column| all().any(|it| it.counts()[column] > 0))
}
