//! The general registers, under the System V conventions.

use crate::{Conventions, IrOperand, Register, RegisterSet, SamplingTraits};

pub const RAX: Register = Register(0);
const RDX: Register = Register(1);
const RCX: Register = Register(2);
const RBX: Register = Register(3);
const RSI: Register = Register(4);
pub const RDI: Register = Register(5);
const RBP: Register = Register(6);
pub const RSP: Register = Register(7);

pub static CONVENTIONS: Conventions = Conventions {
    saved_at: &[10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0],
    stack_pointer: RSP,
    frame_pointer: RBP,
    link_register: None,
    return_address_bytes: 8,
    arguments: &[RDI, RSI, RDX, RCX, Register(8), Register(9)],
    scratch: &[Register(10), Register(11)],
    // Go returns a second result in it.
    go_scratch: &[RBX],
    result: RAX,
};

pub static SAMPLING: SamplingTraits = SamplingTraits {
    skid: 1,
    traps_before: false,
    saved_ip: 16,
    saved_words: 21,
    saved_pointers: 15,
    // The code segment's selector shows 32-bit code.
    narrow_mode: (17, 0xffff, 0x23),
    thread_pointer: "fsbase",
    has_tags: false,
};

pub fn all() -> RegisterSet {
    (0..CONVENTIONS.saved_at.len() as u8).map(Register).collect()
}

/// Returns the general register of which `part` is a part.
pub fn containing(part: iced_x86::Register) -> Option<Register> {
    // The encoding and DWARF number the first eight differently.
    const ENCODED: [Register; 8] = [RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI];
    let number = part.is_gpr().then(|| part.full_register().number())?;
    Some(ENCODED.get(number).copied().unwrap_or(Register(number as u8)))
}

pub fn operand(part: iced_x86::Register) -> IrOperand {
    use iced_x86::Register::{AH, BH, CH, DH};
    match containing(part) {
        Some(register) if !matches!(part, AH | BH | CH | DH) => {
            IrOperand::Register { register, bytes: part.size() as u8 }
        }
        _ => IrOperand::Unknown,
    }
}
