//! The general registers, under Arm's procedure call standard.

use yaxpeax_arm::armv8::a64::{Operand as Field, SizeCode};

use crate::{Conventions, IrOperand, Register, RegisterSet, SamplingTraits};

pub const LINK: Register = Register(30);
/// The stack pointer. In most fields of an instruction, its number stands for zero instead.
const SP: Register = Register(31);

pub static CONVENTIONS: Conventions = Conventions {
    saved_at: &[
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24,
        25, 26, 27, 28, 29, 30, 31,
    ],
    stack_pointer: SP,
    frame_pointer: Register(29),
    link_register: Some(LINK),
    return_address_bytes: 0,
    arguments: &range::<8>(0),
    scratch: &range::<11>(8),
    go_scratch: &range::<9>(19),
    result: Register(0),
};

pub static SAMPLING: SamplingTraits = SamplingTraits {
    // Published profiles peak two to four instructions on.
    skid: 6,
    traps_before: true,
    saved_ip: 32,
    saved_words: 34,
    saved_pointers: 31,
    // A bit of the saved processor state shows 32-bit code.
    narrow_mode: (33, 0x10, 0x10),
    thread_pointer: "uw",
    has_tags: true,
};

/// Returns consecutive registers, from `first` on.
const fn range<const COUNT: usize>(first: u8) -> [Register; COUNT] {
    let (mut registers, mut index) = ([Register(first); COUNT], 0);
    while index < COUNT {
        registers[index].0 += index as u8;
        index += 1;
    }
    registers
}

pub fn all() -> RegisterSet {
    (0..=SP.0).map(Register).collect()
}

/// Returns a register operand for a field in which 31 stands for zero.
pub fn general(size: SizeCode, number: u16) -> IrOperand {
    if number == u16::from(SP.0) { IrOperand::Constant(0) } else { pointer(size, number) }
}

/// Returns a register operand for a field in which 31 stands for the stack pointer.
pub fn pointer(size: SizeCode, number: u16) -> IrOperand {
    let bytes = if size == SizeCode::X { 8 } else { 4 };
    IrOperand::Register { register: Register(number as u8), bytes }
}

/// Converts a field that is a general register or a constant.
pub fn operand(field: Field) -> IrOperand {
    match field {
        Field::Register(size, number) | Field::RegisterPair(size, number) => general(size, number),
        Field::RegisterOrSP(size, number) => pointer(size, number),
        Field::Immediate(number) => IrOperand::Constant(number.into()),
        Field::Imm64(number) => IrOperand::Constant(number.cast_signed()),
        Field::Imm16(number) => IrOperand::Constant(number.into()),
        Field::ImmShift(number, shift) => {
            IrOperand::Constant(i64::from(number).wrapping_shl(shift.into()))
        }
        _ => IrOperand::Unknown,
    }
}

/// Returns the general registers that some fields mention.
pub fn named_in(fields: &[Field]) -> impl Iterator<Item = Register> {
    let wide = |number| general(SizeCode::X, number);
    let base = |number| pointer(SizeCode::X, number);
    let operands = fields.iter().flat_map(move |field| match *field {
        Field::RegisterPair(_, first) => [wide(first), wide((first + 1).min(SP.0.into()))],
        Field::RegShift(.., number) => [wide(number), IrOperand::Unknown],
        Field::RegRegOffset(at, index, ..) | Field::RegPostIndexReg(at, index) => {
            [base(at), wide(index)]
        }
        Field::RegPreIndex(at, ..) | Field::RegPostIndex(at, _) => [base(at), IrOperand::Unknown],
        _ => [operand(*field), IrOperand::Unknown],
    });
    operands.filter_map(IrOperand::register)
}

/// Returns the low bytes of a register operand, and any other operand unchanged.
pub fn narrowed(operand: IrOperand, bytes: u8) -> IrOperand {
    operand.register().map_or(operand, |register| IrOperand::Register { register, bytes })
}
