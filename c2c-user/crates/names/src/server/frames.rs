//! How to leave the frame of the function at some code. The stacks themselves never come here.

use super::binary::Binary;
use super::{Server, Unnamed};
use crate::wire::{FrameBase, FrameFacts, FrameRule, Site};

/// No call is longer.
const CALL_BYTES: u64 = 8;
/// The code before the stubs of the procedure linkage table, which does make a frame.
const PLT_HEADER_BYTES: u64 = 32;

impl Server {
    pub fn frame(&mut self, site: &Site) -> FrameFacts {
        if let Site::Jit { process, address, .. } = site {
            let jvm = process.as_ref().and_then(|it| self.jvm(it.jvm.as_ref()?).ok());
            return FrameFacts {
                ends_call: true,
                rule: jvm.and_then(|it| it.reading().frame_rule(*address)),
            };
        }
        let Ok((binary, address)) = self.locate(site) else {
            // The frame itself may well be sound.
            return FrameFacts { ends_call: true, rule: None };
        };
        let rule = rule(binary, address).unwrap_or_else(|why| {
            self.notes.push(
                format!("Callers are missing beyond some code of {}: {why}.", binary.name).into(),
            );
            None
        });
        FrameFacts { ends_call: ends_call(binary, address).unwrap_or(true), rule }
    }
}

fn rule(binary: &Binary, address: u64) -> Result<Option<FrameRule>, Unnamed> {
    let Some(isa) = binary.elf.architecture() else { return Ok(None) };
    if let Some(table) = binary.go_table().and_then(Result::ok).filter(|it| it.covers(address)) {
        return Ok(table.rule(address, isa.conventions()));
    }
    if isa.conventions().link_register.is_some() && is_in_stub(binary, address) {
        // Arm's linkers give these no rule, and they make no frame.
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

fn is_in_stub(binary: &Binary, address: u64) -> bool {
    let (table, stubs) = binary.elf.placed_section(".plt");
    (PLT_HEADER_BYTES..stubs.len() as u64).contains(&address.wrapping_sub(table))
}

fn ends_call(binary: &Binary, last: u64) -> Option<bool> {
    let code = binary.code_at(last.checked_sub(CALL_BYTES - 1)?)?.get(..CALL_BYTES as usize)?;
    Some(binary.elf.architecture()?.ends_in_call(code))
}
