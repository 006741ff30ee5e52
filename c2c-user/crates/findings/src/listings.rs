//! The instructions around a finding's accesses, with the samples of each.

use std::collections::BTreeMap;

use c2c_analysis::{LineEvidence, busiest_instructions};
use c2c_model::{Address, Disassembled, NameTable, Text};
use c2c_report::{Finding, Instruction, Listing};

use crate::group::Group;

const MAX_FUNCTIONS: usize = 4;

/// Returns a group's listings. A debug file has no machine code, so a snapshot's own listings stay
/// unless new ones show as much.
pub fn of(
    group: &Group,
    lines: &[LineEvidence],
    saved: &[Finding],
    names: &NameTable,
) -> Vec<Listing> {
    let new = of_lines(group.lines.iter().map(|index| &lines[*index]), names);
    let old = group.whole_findings(saved).into_iter().flat_map(|it| it.listings.clone());
    let old = Vec::from_iter(old.take(MAX_FUNCTIONS));
    let shown = |all: &[Listing]| {
        all.iter().flat_map(|it| &it.instructions).flat_map(|it| it.counts()).sum::<u64>()
    };
    if shown(&new) >= shown(&old) { new } else { old }
}

/// Lists the functions that access some lines, busiest first. A function's name, file and start
/// tell it from others.
fn of_lines<'a>(lines: impl Iterator<Item = &'a LineEvidence>, names: &NameTable) -> Vec<Listing> {
    let mut functions: Vec<(_, BTreeMap<Address, (Disassembled, Instruction)>)> = Vec::new();
    for (code, counts) in busiest_instructions(lines) {
        let Some(Some(around)) = names.disassembly.get(code) else { continue };
        let key = (around.function.clone(), code.object_file(), around.start);
        let index = functions.iter().position(|(its, _)| *its == key).unwrap_or_else(|| {
            functions.push((key, BTreeMap::new()));
            functions.len() - 1
        });
        let rows = &mut functions[index].1;
        for it in &around.instructions {
            rows.entry(it.address).or_insert_with(|| (it.clone(), Instruction::default()));
        }
        rows.entry(around.asked).and_modify(|(_, sum)| add(sum, &counts));
    }
    functions.truncate(MAX_FUNCTIONS);
    let listing = |((function, file, start), rows): ((_, Text, _), BTreeMap<_, _>)| Listing {
        function,
        object_file: Some(file),
        instructions: joined(start, rows.into_values()),
    };
    functions.into_iter().map(listing).collect()
}

fn add(sum: &mut Instruction, more: &Instruction) {
    sum.timer_samples += more.timer_samples;
    sum.watch_hits += more.watch_hits;
    sum.hardware_samples += more.hardware_samples;
    sum.transfers += more.transfers;
}

fn joined(
    start: Address,
    rows: impl Iterator<Item = (Disassembled, Instruction)>,
) -> Vec<Instruction> {
    let (mut next, mut last_source) = (start, None);
    let instruction = |(Disassembled { address, length, text, source }, counts)| {
        let follows_gap = std::mem::replace(&mut next, address.plus(length.into())) != address;
        let is_new = std::mem::replace(&mut last_source, source.clone()) != source || follows_gap;
        Instruction { address, text, source: source.filter(|_| is_new), follows_gap, ..counts }
    };
    rows.map(instruction).collect()
}
