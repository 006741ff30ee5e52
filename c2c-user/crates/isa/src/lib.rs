//! Machine code, lifted to one small form. Recipes and heap naming read only that form, so another
//! architecture is one more module here.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod a64;
mod architecture;
mod instruction;
mod x86_64;

pub use a64::A64;
pub use architecture::{Architecture, Conventions, Progress, SamplingTraits};
pub use instruction::*;
pub use x86_64::X86_64;

/// What this build samples.
#[cfg(target_arch = "x86_64")]
pub const NATIVE: &dyn Architecture = &X86_64;
#[cfg(target_arch = "aarch64")]
pub const NATIVE: &dyn Architecture = &A64;

/// By the number that an ELF header gives it. A recording may be from another kind of machine.
pub fn of_elf_machine(machine: u16) -> Option<&'static dyn Architecture> {
    const EM_X86_64: u16 = 62;
    const EM_AARCH64: u16 = 183;
    match machine {
        EM_X86_64 => Some(&X86_64),
        EM_AARCH64 => Some(&A64),
        _ => None,
    }
}
