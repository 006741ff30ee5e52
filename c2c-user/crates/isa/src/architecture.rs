//! All that differs between instruction sets.

use crate::{IrInsn, Register};

/// An instruction set: how to decode its code, and how Linux and compilers use its registers.
pub trait Architecture {
    /// Decodes the instructions in `code`, whose first byte is at `address`.
    fn lift<'a>(&self, code: &'a [u8], address: u64) -> Box<dyn Iterator<Item = IrInsn> + 'a>;

    /// Returns the earliest position from which whole instructions lead up to `position`. Code that
    /// could not be read is zeros.
    fn earliest_start(&self, code: &[u8], position: usize) -> usize;

    /// Returns whether some call instruction could end where `code` does.
    fn ends_in_call(&self, code: &[u8]) -> bool;

    /// Formats the first instruction in `code` as the GNU tools do.
    fn disassemble(&self, code: &[u8], address: u64) -> String;

    /// Returns the atomic instruction that a call stands for, if `callee` is the code of a helper
    /// function into which compilers have moved such an instruction.
    fn outlined_atomic(&self, _call: &IrInsn, _callee: &[u8]) -> Option<IrInsn> {
        None
    }

    /// Returns how much of such a helper has run, if `position` lies in one.
    fn within_helper(&self, _code: &[u8], _position: usize) -> Option<HelperProgress> {
        None
    }

    fn conventions(&self) -> &'static Conventions;

    fn sampling(&self) -> &'static SamplingTraits;
}

/// Says whether the atomic instruction of a helper function has run yet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HelperProgress {
    Before,
    After,
}

/// Says where a thread stops for a sample on an architecture, and what the kernel saves of it.
pub struct SamplingTraits {
    /// How many instructions beyond a stalled access a timer's interrupt may land. The next is 1.
    pub skid: usize,
    /// Whether a watchpoint stops its thread at the access, and not after it.
    pub traps_before: bool,
    /// The index of the instruction pointer among the words of the kernel's `pt_regs`.
    pub saved_ip: u8,
    /// How many of those words there are, and how many at their start can point to data.
    pub saved_words: u8,
    pub saved_pointers: u8,
    /// The test for 32-bit code: the index of a word, a mask, and the value under that mask.
    pub narrow_mode: (u8, u32, u32),
    /// The member of the kernel's `thread_struct` that starts with the thread pointer.
    pub thread_pointer: &'static str,
    /// Whether accesses ignore the top byte of an address.
    pub has_tags: bool,
}

/// An architecture's calling convention, which says what each general register is for.
pub struct Conventions {
    /// For each general register, its index among the words of the kernel's `pt_regs`.
    pub saved_at: &'static [u8],
    pub stack_pointer: Register,
    pub frame_pointer: Register,
    /// The register in which a call leaves its return address, or `None` if it uses the stack.
    pub link_register: Option<Register>,
    /// The number of bytes that a call puts on the stack.
    pub return_address_bytes: i64,
    pub arguments: &'static [Register],
    /// The registers that a call may overwrite, besides the arguments and the result.
    pub scratch: &'static [Register],
    /// The registers that only Go's calls overwrite.
    pub go_scratch: &'static [Register],
    pub result: Register,
}

impl Conventions {
    /// Returns the index of a general register among the words of the kernel's `pt_regs`.
    pub fn saved_word(&self, register: Register) -> Option<u8> {
        self.saved_at.get(usize::from(register.0)).copied()
    }
}
