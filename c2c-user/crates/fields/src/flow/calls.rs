//! Finds where control leaves a function for another, and what the registers hold there.

use std::ops::Range;

use c2c_isa::{Flow, IrInsn, Operation};
use c2c_model::Argument;
use c2c_symbols::{ElfBinary, LinkTarget};

use super::state::MachineState;
use super::value::AddressInfo;

/// A stub of the procedure linkage table jumps within this many instructions.
const STUB_INSTRUCTIONS: usize = 6;

/// A call, or a jump out of the function.
pub struct CallSite {
    pub instruction: IrInsn,
    /// This is `None` for a call through a pointer.
    pub target: Option<LinkTarget>,
    /// What each register points to, in the order of their DWARF numbers.
    pub registers: Vec<AddressInfo>,
}

impl CallSite {
    /// Returns what is known of an address that the callee gets as this argument.
    pub fn passed(&self, argument: Argument) -> Option<AddressInfo> {
        Some(self.registers.get(usize::from(argument.register))?.plus(argument.offset))
    }

    pub fn is_call(&self) -> bool {
        self.instruction.operation == Operation::Call
    }
}

pub fn leaves(instruction: &IrInsn, function: &[Range<u64>]) -> bool {
    match instruction.flow {
        Flow::Jump(Some(to)) | Flow::Branch(to) => !function.iter().any(|it| it.contains(&to)),
        Flow::Jump(None) => instruction.memory.is_some_and(|it| it.fixed_address().is_some()),
        _ => instruction.operation == Operation::Call,
    }
}

pub fn target(binary: &ElfBinary, exit: &IrInsn, state: &MachineState) -> Option<LinkTarget> {
    let isa = binary.elf.architecture()?.conventions();
    let address = match (exit.flow, exit.memory) {
        (Flow::Call(Some(to)) | Flow::Jump(Some(to)) | Flow::Branch(to), _) => to,
        (_, Some(memory)) => return binary.elf.table_slot(memory.fixed_address()?),
        // A loop may load its callee's address once, and then call through a register.
        (_, None) => {
            let register = exit.reads.iter().find(|it| *it != isa.stack_pointer)?;
            state.get(register).as_number()?.exact()?.cast_unsigned()
        }
    };
    Some(through_stub(binary, address).unwrap_or(LinkTarget::Own(address)))
}

fn through_stub(binary: &ElfBinary, address: u64) -> Option<LinkTarget> {
    let isa = binary.elf.architecture()?;
    let code = isa.lift(binary.code_at(address)?, address);
    let stub: Vec<_> = code.take(STUB_INSTRUCTIONS).collect();
    let last = stub.iter().position(|it| it.flow != Flow::Next)?;
    let load = stub.iter().position(|it| it.memory.is_some_and(|it| it.access.is_some()))?;
    // A function that does more, such as moving an argument, is no stub.
    let scratch = isa.conventions().scratch;
    let mut changed = stub[..last].iter().flat_map(|it| it.writes.iter());
    (stub[last].flow == Flow::Jump(None) && load <= last && changed.all(|it| scratch.contains(&it)))
        .then(|| binary.elf.table_slot(stub[load].fixed_address_after(&stub[..load])?))?
}
