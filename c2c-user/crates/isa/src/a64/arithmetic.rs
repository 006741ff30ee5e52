//! Lifts the A64 instructions that work on registers alone.

use yaxpeax_arm::armv8::a64::{Instruction as Decoded, Opcode, Operand as Field, ShiftStyle};

use super::decode::target_of;
use super::memory::indexed;
use super::registers::{general, named_in, narrowed, operand};
use crate::{Anchor, Expression, Extension, Flags, IrInsn, IrOperand, MemoryOperand, Operation};

const ZERO: IrOperand = IrOperand::Constant(0);
/// The system register that holds the thread pointer, as yaxpeax numbers it.
const TPIDR_EL0: u16 = 0x5e82;

/// An instruction's result. Some results are best expressed as the address of a memory operand.
enum Formula {
    Plain(Expression),
    Address(MemoryOperand),
}

/// Completes `known`, which has what all kinds of instruction have in common.
pub fn instruction(decoded: &Decoded, known: IrInsn) -> IrInsn {
    use Opcode::*;
    let (result, sources) = decoded.operands.split_at(1);
    let to = operand(result[0]);
    if matches!(decoded.opcode, CCMP | CCMN) || to == ZERO && known.flags == Flags::Replaces {
        return IrInsn { operation: Operation::Compare, ..known };
    }
    // These keep a part of their result's register, or sign the pointer in it.
    let keeps = matches!(decoded.opcode, MOVK | BFM) || sources[0] == Field::Nothing;
    let formula = to.register().and_then(|_| formula(decoded, known.address));
    let (operation, memory) = match formula {
        Some(Formula::Plain(value)) => (Operation::Assign { to, value }, None),
        Some(Formula::Address(sum)) => {
            (Operation::Assign { to, value: Expression::Address }, Some(sum))
        }
        None => (Operation::Other, None),
    };
    let reads = if keeps { known.reads } else { named_in(sources).collect() };
    IrInsn { operation, memory, reads, writes: named_in(result).collect(), ..known }
}

fn formula(decoded: &Decoded, address: u64) -> Option<Formula> {
    use Opcode::*;
    let [to, first, second, third] = decoded.operands.map(unshifted);
    let anchored = |anchor, displacement| {
        Some(Formula::Address(MemoryOperand { anchor, ..MemoryOperand::at(ZERO, displacement) }))
    };
    let width = if matches!(to, IrOperand::Register { bytes: 8, .. }) { 64 } else { 32 };
    Some(Formula::Plain(match (decoded.opcode, first, second) {
        (ADR, ..) => return anchored(Anchor::Code, target_of(decoded, address)?.cast_signed()),
        (ADRP, ..) => Expression::Page(target_of(decoded, 0)?.cast_signed()),
        (MRS, ..) if decoded.operands[1] == Field::SystemReg(TPIDR_EL0) => {
            return anchored(Anchor::Thread, 0);
        }
        (MOVZ, ..) => Expression::Copy(first),
        (MOVN, IrOperand::Constant(number), _) => Expression::Copy(IrOperand::Constant(!number)),
        (ADD | ADDS | SUB | SUBS, _, IrOperand::Unknown) => {
            let Field::RegShift(style, shift, size, index) = decoded.operands[2] else {
                return None;
            };
            let index = narrowed(general(size, index), width / 8);
            let sum = indexed(MemoryOperand::at(first, 0), index, style, shift)?;
            let sign = if matches!(decoded.opcode, ADD | ADDS) { 1 } else { -1 };
            let scale = sum.scale.wrapping_mul(sign);
            return Some(Formula::Address(MemoryOperand { scale, ..sum }));
        }
        (ADD, _, ZERO) => Expression::Copy(first),
        (ADD | ADDS, ..) => Expression::Add(first, second),
        (SUB | SUBS, _, IrOperand::Constant(number)) => {
            Expression::Add(first, IrOperand::Constant(number.wrapping_neg()))
        }
        (SUB | SUBS, ..) => Expression::Subtract(first, second),
        (_, _, IrOperand::Unknown) => return None,
        (ORR, ZERO, _) => Expression::Copy(second),
        (ORR, ..) => Expression::Or(first, second),
        (AND | ANDS, _, IrOperand::Constant(mask)) if width == 32 => {
            Expression::And(first, IrOperand::Constant((mask as i32).into()))
        }
        (AND | ANDS, ..) => Expression::And(first, second),
        (CSEL, ..) => Expression::Either(first, second),
        (MADD | SMADDL | UMADDL, ..) => Expression::AddProduct(third, first, second),
        (UBFM | SBFM, _, IrOperand::Constant(rotation)) => {
            let IrOperand::Constant(top) = third else { return None };
            return bit_field(decoded.opcode, first, width, [rotation as u8, top as u8]);
        }
        _ => return None,
    }))
}

/// Lifts a bit-field move that is a left shift or an extension. It keeps the bits up to `top`, and
/// rotates them to the right.
fn bit_field(
    opcode: Opcode,
    from: IrOperand,
    width: u8,
    [rotation, top]: [u8; 2],
) -> Option<Formula> {
    (rotation == 0 || top < rotation).then_some(())?;
    let (bits, shift) = (top.checked_add(1)?, width.checked_sub(rotation)? % width);
    let (is_signed, scale) = (opcode == Opcode::SBFM, 1 << shift);
    Some(match (bits, shift) {
        _ if bits.checked_add(shift)? == width => Formula::Plain(Expression::Multiply(from, scale)),
        (8 | 16 | 32, 0) if is_signed => {
            Formula::Plain(Expression::SignExtend(narrowed(from, bits / 8)))
        }
        _ => Formula::Address(MemoryOperand {
            index: from,
            extension: if is_signed { Extension::Sign(bits) } else { Extension::Zero(bits) },
            scale,
            ..MemoryOperand::at(ZERO, 0)
        }),
    })
}

/// Converts a field, and treats a register that is shifted by zero as a plain one.
fn unshifted(field: Field) -> IrOperand {
    match field {
        Field::RegShift(ShiftStyle::LSL | ShiftStyle::UXTX, 0, size, number) => {
            general(size, number)
        }
        _ => operand(field),
    }
}
