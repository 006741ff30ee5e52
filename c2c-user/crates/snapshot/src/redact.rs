//! Takes out of a snapshot what a port must not give away: source text, machine code, and the
//! addresses that show how the kernel and other processes are laid out.

use std::sync::Arc;

use anyhow::Result;
use c2c_model::Address;
use rustc_hash::FxHashMap;

use crate::{Access, Frame, Snapshot};

/// A longer number in a name is an address, as in a Java lambda's. A shorter one is an offset.
const MAX_DIGITS: usize = 8;

const NOTE: &str = "Addresses are replaced by serial numbers, and source and instructions are left \
                    out. For those, run c2c-live on the host.";

/// Equal addresses get equal numbers, and lines that were a pair stay one.
pub fn redact(mut snapshot: Snapshot) -> Result<Snapshot> {
    let (mut code, mut pairs) = (Numbering::default(), Numbering::default());
    let line_bytes = snapshot.line_bytes.bytes();
    let mut renumber = |line: &mut Address| {
        let pair = pairs.of(Address(line.0 & !line_bytes));
        *line = Address(pair.0 * 2 * line_bytes + (line.0 & line_bytes));
    };
    for finding in &mut snapshot.findings {
        finding.lines.iter_mut().for_each(&mut renumber);
        finding.listings.clear();
    }
    for line in snapshot.lines.iter_mut().chain(&mut snapshot.other_lines) {
        renumber(&mut line.address);
        (line.mapping, line.clues) = (None, None);
        line.accesses.iter_mut().for_each(|access| code.apply(access));
    }
    for binary in &mut snapshot.binaries {
        (binary.code_shift, binary.excerpts) = (None, Vec::new());
    }
    snapshot.topology.nodes.iter_mut().for_each(|node| node.memory.clear());
    snapshot.passages.clear();
    snapshot.notes.push(NOTE.into());
    // Any text may quote a name, so all of it is gone through.
    Ok(serde_json::from_str(&without_addresses(&serde_json::to_string(&snapshot)?))?)
}

pub fn without_addresses(text: &str) -> String {
    let mut pieces = text.split("0x");
    let start = String::from(pieces.next().unwrap_or_default());
    pieces.fold(start, |kept, piece| {
        let rest = piece.trim_start_matches(|letter: char| letter.is_ascii_hexdigit());
        let is_address = piece.len() - rest.len() > MAX_DIGITS;
        if is_address { kept + "0x0" + rest } else { kept + "0x" + piece }
    })
}

#[derive(Default)]
struct Numbering(FxHashMap<Address, Address>);

impl Numbering {
    fn of(&mut self, address: Address) -> Address {
        let next = Address(self.0.len() as u64 + 1);
        *self.0.entry(address).or_insert(next)
    }

    fn apply(&mut self, access: &mut Access) {
        access.code_address = access.code_address.map(|address| self.of(address));
        (access.place, access.clue) = (None, None);
        for frames in [&mut access.via, &mut access.callers].into_iter().flatten() {
            let hide =
                |it: &Frame| Frame { address: self.of(it.address), place: None, ..it.clone() };
            *frames = frames.iter().map(hide).collect();
        }
        access.hardware.iter_mut().for_each(|hardware| hardware.physical = Arc::default());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{file, sample};

    fn numbers(json: &str) -> Vec<u64> {
        let digits = json.split("0x").skip(1).filter_map(|it| it.split(['"', '.']).next());
        digits.filter_map(|digits| u64::from_str_radix(digits, 16).ok()).collect()
    }

    #[test]
    fn no_address_or_source_is_left_and_the_findings_are_as_they_were() {
        let real = include_bytes!("../../../../tests/fixtures/snapshot-advised.json");
        let mut java = sample::in_a_lock("Main$$Lambda/0x00007f3c01234567.run");
        java.lines[0].address = Address(0xffff_8880_1234_5640);
        let mut recording = sample::recording();
        recording.lines[0].accesses[0].hardware.as_mut().unwrap().physical =
            [Address(0x1234_5600)].into();
        for whole in [file::parse(real).unwrap(), java, recording] {
            assert!(
                numbers(&serde_json::to_string(&whole).unwrap()).iter().any(|it| *it > 1 << 20)
            );
            let json = serde_json::to_string(&redact(whole.clone()).unwrap()).unwrap();
            assert!(numbers(&json).iter().all(|number| *number < 4096), "{json}");
            let redacted = file::parse(json.as_bytes()).unwrap();
            assert!(redacted.passages.is_empty() && !json.contains("instructions\":"));
            let essence = |it: &crate::Finding| (it.id.clone(), it.waste_percent, it.cures.clone());
            assert!(redacted.findings.iter().map(essence).eq(whole.findings.iter().map(essence)));
        }
    }

    #[test]
    fn an_offset_stays_and_an_address_goes() {
        let text = "postgres+0x43f7cb, A$$Lambda$1/0x0000000800c01000.run, 0x";
        assert_eq!(without_addresses(text), "postgres+0x43f7cb, A$$Lambda$1/0x0.run, 0x");
    }
}
