//! Reads `.eh_frame`, which survives stripping. It says where functions lie, and how to unwind
//! their frames.

use std::ops::Range;

use c2c_dwarf::SectionReader;
use c2c_isa::Conventions;
use c2c_names_wire::{FrameBase, FrameRule};
use gimli::{
    BaseAddresses, CfaRule, CommonInformationEntry, EhFrame, EhFrameHdr, EvaluationResult,
    Expression, FrameDescriptionEntry, LittleEndian, ParsedEhFrameHdr, RegisterRule, UnwindContext,
    UnwindSection, Value, Vendor,
};

use crate::elf::Elf;

/// The call frame information of one ELF file.
pub struct UnwindTable {
    entries: EhFrame<SectionReader>,
    /// The search table of `.eh_frame_hdr`, which a static program may lack.
    index: Option<ParsedEhFrameHdr<SectionReader>>,
    bases: BaseAddresses,
}

impl UnwindTable {
    pub fn of(elf: &Elf) -> Self {
        let [entries, index] = [".eh_frame", ".eh_frame_hdr"].map(|name| elf.placed_section(name));
        let bases = BaseAddresses::default().set_eh_frame(entries.0).set_eh_frame_hdr(index.0);
        let index = EhFrameHdr::new(index.1, LittleEndian).parse(&bases, 8).ok();
        let mut entries = EhFrame::new(entries.1, LittleEndian);
        // This only adds the mark of a signed return address, which x86-64 never uses.
        entries.set_vendor(Vendor::AArch64);
        Self { entries, index, bases }
    }

    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        self.entry(address).ok().map(|entry| entry.initial_address()..entry.end_address())
    }

    /// Returns how to unwind from an address. Returns `None` at the first function of a thread, and
    /// for a rule that needs more than a stack's copy has, as a signal handler's does.
    pub fn rule(&self, address: u64, isa: &Conventions) -> gimli::Result<Option<FrameRule>> {
        let (entry, mut context) = (self.entry(address)?, UnwindContext::new());
        let row =
            entry.unwind_info_for_address(&self.entries, &self.bases, &mut context, address)?;
        let [sp, fp] =
            [isa.stack_pointer, isa.frame_pointer].map(|it| gimli::Register(it.0.into()));
        let (base, size) = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => match register {
                _ if register == sp => (FrameBase::StackPointer, offset),
                _ if register == fp => (FrameBase::FramePointer, offset),
                _ => return Ok(None),
            },
            CfaRule::Expression(expression) => {
                let expression = expression.get(&self.entries)?;
                let at = |stack| evaluate(expression, entry.cie(), (sp, stack), address);
                // If two stack pointers give the same size, the expression is a plain distance.
                match (at(0), at(0x1238)) {
                    (Some(size), Some(base)) if base.wrapping_sub(0x1238) == size => {
                        (FrameBase::StackPointer, size.cast_signed())
                    }
                    _ => return Ok(None),
                }
            }
        };
        let frame_pointer_at = match row.register(fp) {
            Some(RegisterRule::Offset(at)) => Some(at),
            None | Some(RegisterRule::SameValue | RegisterRule::Undefined) => None,
            Some(_) => return Ok(None),
        };
        let return_at = match row.register(entry.cie().return_address_register()) {
            Some(RegisterRule::Offset(at)) => Some(at),
            None | Some(RegisterRule::SameValue) if isa.link_register.is_some() => None,
            _ => return Ok(None),
        };
        Ok(Some(FrameRule { base, size, return_at, frame_pointer_at }))
    }

    fn entry(&self, address: u64) -> gimli::Result<FrameDescriptionEntry<SectionReader>> {
        let Self { entries, bases, .. } = self;
        match self.index.as_ref().and_then(ParsedEhFrameHdr::table) {
            Some(table) => table.fde_for_address(entries, bases, address, EhFrame::cie_from_offset),
            None => entries.fde_for_address(bases, address, EhFrame::cie_from_offset),
        }
    }
}

/// Evaluates a frame's base from only the stack pointer and the instruction's address, which is
/// enough for a PLT entry.
fn evaluate(
    expression: Expression<SectionReader>,
    common: &CommonInformationEntry<SectionReader>,
    (stack_pointer, stack): (gimli::Register, u64),
    address: u64,
) -> Option<u64> {
    let mut evaluation = expression.evaluation(common.encoding());
    evaluation.set_max_iterations(64);
    let mut step = evaluation.evaluate().ok()?;
    while let EvaluationResult::RequiresRegister { register, .. } = step {
        let known = [(stack_pointer, stack), (common.return_address_register(), address)];
        let (_, value) = known.into_iter().find(|(it, _)| *it == register)?;
        step = evaluation.resume_with_register(Value::Generic(value)).ok()?;
    }
    (step == EvaluationResult::Complete).then(|| evaluation.value_result())??.to_u64(!0).ok()
}
