//! Finds how to unwind from the code at an address. The stacks themselves never come to the parser.

use c2c_names_wire::{CodeSite, FrameBase, FrameInfo, FrameRule, Reason};

use crate::binary::ElfBinary;
use crate::loader::Loader;

/// No call instruction is longer than this.
const CALL_BYTES: u64 = 8;
/// The procedure linkage table starts with this much code. Unlike its stubs, that does make a
/// frame.
const PLT_HEADER_BYTES: u64 = 32;

impl Loader {
    pub fn frame_info(&mut self, site: &CodeSite) -> FrameInfo {
        let Ok((binary, address)) = self.locate(site) else {
            // The file cannot be read, but the frame itself may well be valid.
            return FrameInfo { ends_call: true, rule: None };
        };
        let rule = rule(binary, address).unwrap_or_else(|why| {
            let note = format!("Callers are missing beyond some code of {}: {why}.", binary.name);
            self.notes.push(note.into());
            None
        });
        FrameInfo { ends_call: ends_call(binary, address).unwrap_or(true), rule }
    }
}

fn rule(binary: &ElfBinary, address: u64) -> Result<Option<FrameRule>, Reason> {
    let Some(isa) = binary.elf.architecture() else { return Ok(None) };
    if let Ok(Some(runtime)) = binary.runtime_at(address) {
        return Ok(runtime.frame_rule(address));
    }
    if isa.conventions().link_register.is_some() && is_in_stub(binary, address) {
        // Arm's linkers give these stubs no rule, and they make no frame.
        let base = FrameBase::StackPointer;
        return Ok(Some(FrameRule { base, size: 0, return_at: None, frame_pointer_at: None }));
    }
    binary.unwind_table().rule(address, isa.conventions()).map_err(|error| match error {
        gimli::Error::NoUnwindInfoForAddress => {
            "it has no unwind table there; build it with -fasynchronous-unwind-tables".into()
        }
        _ => "its unwind table (.eh_frame) is damaged".into(),
    })
}

fn is_in_stub(binary: &ElfBinary, address: u64) -> bool {
    let (table, stubs) = binary.elf.placed_section(".plt");
    (PLT_HEADER_BYTES..stubs.len() as u64).contains(&address.wrapping_sub(table))
}

fn ends_call(binary: &ElfBinary, last: u64) -> Option<bool> {
    let code = binary.code_at(last.checked_sub(CALL_BYTES - 1)?)?.get(..CALL_BYTES as usize)?;
    Some(binary.elf.architecture()?.ends_in_call(code))
}
