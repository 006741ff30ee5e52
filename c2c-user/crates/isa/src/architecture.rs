//! All that differs between instruction sets.

use crate::{Instruction, Register};

pub trait Architecture {
    /// The instructions in `code`, whose first byte is at `address`.
    fn lift<'a>(&self, code: &'a [u8], address: u64) -> Box<dyn Iterator<Item = Instruction> + 'a>;

    /// The earliest position from which whole instructions lead up to `position`. Code that could
    /// not be read is zeros.
    fn earliest_start(&self, code: &[u8], position: usize) -> usize;

    /// Whether some call instruction could end where `code` does.
    fn ends_in_call(&self, code: &[u8]) -> bool;

    /// The first instruction in `code`, as the GNU tools write it.
    fn disassemble(&self, code: &[u8], address: u64) -> String;

    fn conventions(&self) -> &'static Conventions;
}

/// What the registers are for.
pub struct Conventions {
    /// For each general register, its place among the words of the kernel's `pt_regs`.
    pub saved_at: &'static [u8],
    pub stack_pointer: Register,
    pub frame_pointer: Register,
    /// What a call puts on the stack.
    pub return_address_bytes: i64,
    pub arguments: &'static [Register],
    /// The others that a call may overwrite.
    pub scratch: &'static [Register],
    /// Those that only Go's calls overwrite.
    pub go_scratch: &'static [Register],
    pub result: Register,
}
