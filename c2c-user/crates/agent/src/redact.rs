//! Takes out of a report what a port must not give away: source text, machine code, and the
//! addresses that show how the kernel and other processes are laid out.

use std::sync::Arc;

use anyhow::Result;
use c2c_model::Address;
use c2c_report::spelling::without_addresses;
use c2c_report::{Access, Frame, Report};
use rustc_hash::FxHashMap;

const NOTE: &str = "Addresses are replaced by serial numbers, and source and instructions are left \
                    out. For those, run c2c-live on the host.";

/// Returns a report that is safe to serve. Equal addresses get equal serial numbers, and two lines
/// that were a pair stay one.
pub fn redact(mut report: Report) -> Result<Report> {
    let (mut code, mut pairs) = (Numbering::default(), Numbering::default());
    let line_bytes = report.line_bytes.bytes();
    let mut renumber = |line: &mut Address| {
        let pair = pairs.of(Address(line.0 & !line_bytes));
        *line = Address(pair.0 * 2 * line_bytes + (line.0 & line_bytes));
    };
    for finding in &mut report.findings {
        finding.lines.iter_mut().for_each(&mut renumber);
        (finding.listings, finding.parts) = (Vec::new(), Vec::new());
    }
    for line in report.lines.iter_mut().chain(&mut report.other_lines) {
        renumber(&mut line.address);
        (line.mapping, line.deferred, line.part) = (None, None, None);
        line.accesses.iter_mut().for_each(|access| code.apply(access));
    }
    for binary in &mut report.binaries {
        (binary.code_shift, binary.excerpts) = (None, Vec::new());
    }
    report.topology.nodes.iter_mut().for_each(|node| node.memory.clear());
    report.passages.clear();
    report.notes.push(NOTE.into());
    // Any text may quote a name, so all of it is gone through.
    c2c_snapshot::map_json(&report, without_addresses)
}

/// Gives each address a serial number, in the order in which they are met.
#[derive(Default)]
struct Numbering(FxHashMap<Address, Address>);

impl Numbering {
    fn of(&mut self, address: Address) -> Address {
        let next = Address(self.0.len() as u64 + 1);
        *self.0.entry(address).or_insert(next)
    }

    fn apply(&mut self, access: &mut Access) {
        access.code_address = access.code_address.map(|address| self.of(address));
        (access.place, access.deferred) = (None, None);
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
    use c2c_report::sample;

    use super::*;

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
        for whole in [c2c_snapshot::parse(real).unwrap(), java, recording] {
            let json = c2c_snapshot::to_string(&whole).unwrap();
            assert!(numbers(&json).iter().any(|number| *number > 1 << 20));
            let json = c2c_snapshot::to_string(&redact(whole.clone()).unwrap()).unwrap();
            assert!(numbers(&json).iter().all(|number| *number < 4096), "{json}");
            let redacted = c2c_snapshot::parse(json.as_bytes()).unwrap();
            assert!(redacted.passages.is_empty() && !json.contains("instructions\":"));
            let essence =
                |it: &c2c_report::Finding| (it.id.clone(), it.waste_percent, it.cures.clone());
            assert!(redacted.findings.iter().map(essence).eq(whole.findings.iter().map(essence)));
        }
    }
}
