//! Decodes x86-64 and Arm64 machine code, and lifts it to one small intermediate representation
//! (IR), [`IrInsn`]. Recipes and heap naming read only the IR, so another architecture is one more
//! module here.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod a64;
mod architecture;
mod instruction;
mod x86_64;

pub use a64::A64;
pub use architecture::{Architecture, Conventions, HelperProgress, SamplingTraits};
pub use instruction::*;
pub use x86_64::X86_64;

/// The architecture that this build runs on and samples.
#[cfg(target_arch = "x86_64")]
pub const NATIVE: &dyn Architecture = &X86_64;
#[cfg(target_arch = "aarch64")]
pub const NATIVE: &dyn Architecture = &A64;

/// Returns the architecture for an ELF header's machine number. A recording may be from another
/// kind of machine than this one.
pub fn of_elf_machine(machine: u16) -> Option<&'static dyn Architecture> {
    const EM_X86_64: u16 = 62;
    const EM_AARCH64: u16 = 183;
    match machine {
        EM_X86_64 => Some(&X86_64),
        EM_AARCH64 => Some(&A64),
        _ => None,
    }
}
