//! Machine code, lifted to one small form. Recipes and heap naming read only that form, so another
//! architecture is one more module here.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod architecture;
mod instruction;
mod x86_64;

pub use architecture::{Architecture, Conventions};
pub use instruction::*;
pub use x86_64::X86_64;

/// What this build samples.
#[cfg(target_arch = "x86_64")]
pub const NATIVE: &dyn Architecture = &X86_64;

/// By the number that an ELF header gives it. A recording may be from another kind of machine.
pub fn of_elf_machine(machine: u16) -> Option<&'static dyn Architecture> {
    const EM_X86_64: u16 = 62;
    (machine == EM_X86_64).then_some(&X86_64)
}
