//! `.eh_frame`, which survives stripping: where functions lie, and how to leave their frames.

use std::ops::Range;

use c2c_isa::Conventions;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, LittleEndian,
    ParsedEhFrameHdr, RegisterRule, UnwindContext, UnwindSection,
};

use super::elf::Elf;
use crate::wire::{FrameBase, FrameRule};

type Reader = EndianSlice<'static, LittleEndian>;

pub struct UnwindTable {
    entries: EhFrame<Reader>,
    /// A static program may lack it.
    index: Option<ParsedEhFrameHdr<Reader>>,
    bases: BaseAddresses,
}

impl UnwindTable {
    pub fn of(elf: &Elf) -> Self {
        Self::new(elf.placed_section(".eh_frame"), elf.placed_section(".eh_frame_hdr"))
    }

    /// Each section with its address.
    pub fn new(entries: (u64, &'static [u8]), index: (u64, &'static [u8])) -> Self {
        let bases = BaseAddresses::default().set_eh_frame(entries.0).set_eh_frame_hdr(index.0);
        let index = EhFrameHdr::new(index.1, LittleEndian).parse(&bases, 8).ok();
        Self { entries: EhFrame::new(entries.1, LittleEndian), index, bases }
    }

    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        self.entry(address).ok().map(|entry| entry.initial_address()..entry.end_address())
    }

    /// `None` at the first function of a thread, and for a rule that needs more than a stack's
    /// copy has, as a signal handler's does.
    pub fn rule(&self, address: u64, isa: &Conventions) -> gimli::Result<Option<FrameRule>> {
        let (entry, mut context) = (self.entry(address)?, UnwindContext::new());
        let row =
            entry.unwind_info_for_address(&self.entries, &self.bases, &mut context, address)?;
        let [sp, fp] =
            [isa.stack_pointer, isa.frame_pointer].map(|it| gimli::Register(it.0.into()));
        let (base, size) = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } if register == sp => {
                (FrameBase::StackPointer, offset)
            }
            CfaRule::RegisterAndOffset { register, offset } if register == fp => {
                (FrameBase::FramePointer, offset)
            }
            _ => return Ok(None),
        };
        let frame_pointer_at = match row.register(fp) {
            Some(RegisterRule::Offset(at)) => Some(at),
            None | Some(RegisterRule::SameValue | RegisterRule::Undefined) => None,
            Some(_) => return Ok(None),
        };
        Ok(match row.register(entry.cie().return_address_register()) {
            Some(RegisterRule::Offset(return_at)) => {
                Some(FrameRule { base, size, return_at, frame_pointer_at })
            }
            _ => None,
        })
    }

    fn entry(&self, address: u64) -> gimli::Result<FrameDescriptionEntry<Reader>> {
        let Self { entries, bases, .. } = self;
        match self.index.as_ref().and_then(ParsedEhFrameHdr::table) {
            Some(table) => table.fde_for_address(entries, bases, address, EhFrame::cie_from_offset),
            None => entries.fde_for_address(bases, address, EhFrame::cie_from_offset),
        }
    }
}
