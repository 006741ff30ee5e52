//! Where control leaves a function for another, and with what.

use std::ops::Range;

use c2c_isa::{Conventions, Flow, Instruction, Operation};

use super::Pointee;
use super::state::State;
use crate::server::binary::Binary;
use crate::server::elf::Slot;

/// A stub of the procedure linkage table jumps within so many instructions.
const STUB_INSTRUCTIONS: usize = 2;

/// A call, or a jump out of the function.
pub struct Exit {
    pub instruction: Instruction,
    /// Unset for a call through a pointer.
    pub target: Option<Slot>,
    /// In the order of DWARF's numbers.
    pub registers: Vec<Pointee>,
}

impl Exit {
    pub fn is_call(&self) -> bool {
        self.instruction.operation == Operation::Call
    }
}

pub fn leaves(instruction: &Instruction, function: &[Range<u64>]) -> bool {
    match instruction.flow {
        Flow::Jump(Some(to)) | Flow::Branch(to) => !function.iter().any(|it| it.contains(&to)),
        Flow::Jump(None) => instruction.memory.is_some_and(|it| it.fixed_address().is_some()),
        _ => instruction.operation == Operation::Call,
    }
}

pub fn target(
    binary: &Binary,
    exit: &Instruction,
    state: &State,
    isa: &Conventions,
) -> Option<Slot> {
    let address = match (exit.flow, exit.memory) {
        (Flow::Call(Some(to)) | Flow::Jump(Some(to)) | Flow::Branch(to), _) => to,
        (_, Some(memory)) => return binary.elf.table_slot(memory.fixed_address()?),
        // A loop loads its callee's slot once.
        (_, None) => {
            let register = exit.reads.iter().find(|it| *it != isa.stack_pointer)?;
            state.get(register).as_number()?.exact()?.cast_unsigned()
        }
    };
    Some(through_stub(binary, address).unwrap_or(Slot::Own(address)))
}

fn through_stub(binary: &Binary, address: u64) -> Option<Slot> {
    let code = binary.elf.architecture()?.lift(binary.code_at(address)?, address);
    let changes_nothing =
        |it: &Instruction| it.flow == Flow::Next && it.writes.iter().next().is_none();
    let jump = code.take(STUB_INSTRUCTIONS).find(|it| !changes_nothing(it))?;
    binary.elf.table_slot(jump.memory.filter(|_| jump.flow == Flow::Jump(None))?.fixed_address()?)
}
