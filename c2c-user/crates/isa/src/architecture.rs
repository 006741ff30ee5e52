//! All that differs between instruction sets.

use crate::{IrInsn, Register};

pub trait Architecture {
    /// The instructions in `code`, whose first byte is at `address`.
    fn lift<'a>(&self, code: &'a [u8], address: u64) -> Box<dyn Iterator<Item = IrInsn> + 'a>;

    /// The earliest position from which whole instructions lead up to `position`. Code that could
    /// not be read is zeros.
    fn earliest_start(&self, code: &[u8], position: usize) -> usize;

    /// Whether some call instruction could end where `code` does.
    fn ends_in_call(&self, code: &[u8]) -> bool;

    /// The first instruction in `code`, as the GNU tools write it.
    fn disassemble(&self, code: &[u8], address: u64) -> String;

    /// A call as the one atomic instruction that it stands for, if the callee's code is that of a
    /// helper into which compilers have moved such an instruction.
    fn outlined_atomic(&self, _call: &IrInsn, _callee: &[u8]) -> Option<IrInsn> {
        None
    }

    /// How much of such a helper has run, if a position lies in one.
    fn within_helper(&self, _code: &[u8], _position: usize) -> Option<Progress> {
        None
    }

    fn conventions(&self) -> &'static Conventions;

    fn sampling(&self) -> &'static SamplingTraits;
}

/// Whether the atomic instruction of a helper has run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Before,
    After,
}

/// Where a thread stops for a sample, and what the kernel keeps of it.
pub struct SamplingTraits {
    /// How many instructions beyond a stalled access a timer's interrupt may land. The next is 1.
    pub skid: usize,
    /// Whether a watchpoint stops its thread at the access, and not after it.
    pub traps_before: bool,
    /// The place of the instruction pointer among the words of the kernel's `pt_regs`.
    pub saved_ip: u8,
    /// How many of those words there are, and how many at their start can point to data.
    pub saved_words: u8,
    pub saved_pointers: u8,
    /// What shows 32-bit code: the place of a word, a mask, and the bits under that.
    pub narrow_mode: (u8, u32, u32),
    /// The member of the kernel's `thread_struct` that starts with the thread pointer.
    pub thread_pointer: &'static str,
    /// Whether accesses ignore the top byte of an address.
    pub has_tags: bool,
}

/// What the registers are for.
pub struct Conventions {
    /// For each general register, its place among the words of the kernel's `pt_regs`.
    pub saved_at: &'static [u8],
    pub stack_pointer: Register,
    pub frame_pointer: Register,
    /// Where a call leaves its return address, unless that is the stack.
    pub link_register: Option<Register>,
    /// What a call puts on the stack.
    pub return_address_bytes: i64,
    pub arguments: &'static [Register],
    /// The others that a call may overwrite.
    pub scratch: &'static [Register],
    /// Those that only Go's calls overwrite.
    pub go_scratch: &'static [Register],
    pub result: Register,
}
