//! Lifts A64's loads, stores and atomic operations.

use c2c_model::AccessKind;
use yaxpeax_arm::armv8::a64::{
    Instruction as Decoded, Opcode, Operand as Field, SIMDSizeCode, ShiftStyle, SizeCode,
};

use super::decode::target_of;
use super::registers::{general, named_in, narrowed, operand, pointer};
use crate::{
    Advance, Anchor, Atomicity, Expression, Extension, IrInsn, IrOperand, MemoryOperand, Operation,
};

/// A group of opcodes that use memory and their registers in the same way.
#[derive(Clone, Copy, PartialEq)]
enum OpKind {
    Load,
    SignedLoad,
    Store,
    LoadExclusive,
    /// Its first register gets the status.
    StoreExclusive,
    CompareAndSwap,
    /// These four take a value in their first register, and leave the old one in their second.
    Swap,
    Add,
    Set,
    Combine,
    /// It does not access its address, or the address is not in the registers as it stands.
    Other,
}

/// Returns an opcode's kind, and the bytes that it moves for each register if those differ from
/// the register's size.
fn kind(opcode: Opcode) -> Option<(OpKind, Option<u8>)> {
    use Opcode::*;
    let kind = match opcode {
        LDR | LDRB | LDRH | LDUR | LDURB | LDURH | LDTR | LDTRB | LDTRH | LDAR | LDARB | LDARH
        | LDLAR | LDLARB | LDLARH | LDAPR | LDAPRB | LDAPRH | LDAPUR | LDAPURB | LDAPURH | LDP
        | LDNP | LD1 | LD2 | LD3 | LD4 | LD1R | LD2R | LD3R | LD4R => OpKind::Load,
        LDRSB | LDRSH | LDRSW | LDURSB | LDURSH | LDURSW | LDTRSB | LDTRSH | LDTRSW | LDAPURSB
        | LDAPURSH | LDAPURSW | LDPSW => OpKind::SignedLoad,
        STR | STRB | STRH | STRW | STUR | STURB | STURH | STTR | STTRB | STTRH | STLR | STLRB
        | STLRH | STLLR | STLLRB | STLLRH | STLUR | STLURB | STLURH | STP | STNP | ST1 | ST2
        | ST3 | ST4 => OpKind::Store,
        LDXR | LDXRB | LDXRH | LDAXR | LDAXRB | LDAXRH | LDXP | LDAXP => OpKind::LoadExclusive,
        STXR | STXRB | STXRH | STLXR | STLXRB | STLXRH | STXP | STLXP => OpKind::StoreExclusive,
        CAS(_) | CASB(_) | CASH(_) | CASP(_) => OpKind::CompareAndSwap,
        SWP(_) | SWPB(_) | SWPH(_) => OpKind::Swap,
        LDADD(_) | LDADDB(_) | LDADDH(_) => OpKind::Add,
        LDSET(_) | LDSETB(_) | LDSETH(_) => OpKind::Set,
        LDCLR(_) | LDCLRB(_) | LDCLRH(_) | LDEOR(_) | LDEORB(_) | LDEORH(_) | LDSMAX(_)
        | LDSMAXB(_) | LDSMAXH(_) | LDSMIN(_) | LDSMINB(_) | LDSMINH(_) | LDUMAX(_)
        | LDUMAXB(_) | LDUMAXH(_) | LDUMIN(_) | LDUMINB(_) | LDUMINH(_) => OpKind::Combine,
        PRFM | PRFUM | LDRAA | LDRAB | LDG | LDGM | STG | STGM | STZG | STZGM | ST2G | STZ2G => {
            OpKind::Other
        }
        _ => return None,
    };
    let bytes = match opcode {
        LDRB | LDURB | LDTRB | LDARB | LDLARB | LDAPRB | LDAPURB | LDRSB | LDURSB | LDTRSB
        | LDAPURSB | STRB | STURB | STTRB | STLRB | STLLRB | STLURB | LDXRB | LDAXRB | STXRB
        | STLXRB | CASB(_) | SWPB(_) | LDADDB(_) | LDSETB(_) | LDCLRB(_) | LDEORB(_)
        | LDSMAXB(_) | LDSMINB(_) | LDUMAXB(_) | LDUMINB(_) => Some(1),
        LDRH | LDURH | LDTRH | LDARH | LDLARH | LDAPRH | LDAPURH | LDRSH | LDURSH | LDTRSH
        | LDAPURSH | STRH | STURH | STTRH | STLRH | STLLRH | STLURH | LDXRH | LDAXRH | STXRH
        | STLXRH | CASH(_) | SWPH(_) | LDADDH(_) | LDSETH(_) | LDCLRH(_) | LDEORH(_)
        | LDSMAXH(_) | LDSMINH(_) | LDUMAXH(_) | LDUMINH(_) => Some(2),
        LDRSW | LDURSW | LDTRSW | LDAPURSW | LDPSW | STRW => Some(4),
        _ => None,
    };
    Some((kind, bytes))
}

/// Completes `known`. Returns `None` if the instruction has no memory operand.
pub fn instruction(decoded: &Decoded, known: IrInsn) -> Option<IrInsn> {
    let (kind, each) = kind(decoded.opcode)?;
    let last = decoded.operands.iter().rposition(|field| *field != Field::Nothing)?;
    let (registers, place) = decoded.operands.get(..=last)?.split_at(last);
    let (first, others) = registers.split_at_checked(1)?;
    let (read, written, moved): (&[_], &[_], _) = match kind {
        OpKind::Load | OpKind::SignedLoad | OpKind::LoadExclusive => (&[], registers, registers),
        OpKind::Store => (registers, &[], registers),
        OpKind::StoreExclusive => (others, first, others),
        OpKind::CompareAndSwap | OpKind::Other => (registers, first, first),
        OpKind::Swap | OpKind::Add | OpKind::Set | OpKind::Combine => (first, others, first),
    };
    let size = |field: &Field| each.map_or_else(|| bytes(decoded.opcode, *field), usize::from);
    let (access, atomicity) = effect(kind);
    let (address, advance) = address(decoded, place[0], known.address)?;
    let bytes = moved.iter().map(size).sum();
    let writes_back = advance.is_some() || matches!(place, [Field::RegPostIndexReg(..)]);
    let base = address.base.register().filter(|_| writes_back);
    Some(IrInsn {
        operation: operation(kind, registers, bytes),
        memory: Some(MemoryOperand { bytes, access, atomicity, ..address }),
        writes: named_in(written).chain(base).collect(),
        reads: named_in(read).chain(named_in(place)).collect(),
        advance: base.zip(advance).map(|(register, bytes)| Advance { register, bytes }),
        ..known
    })
}

fn effect(kind: OpKind) -> (Option<AccessKind>, Atomicity) {
    match kind {
        OpKind::Load | OpKind::SignedLoad | OpKind::LoadExclusive => {
            (Some(AccessKind::Load), Atomicity::Plain)
        }
        OpKind::Store => (Some(AccessKind::Store), Atomicity::Plain),
        OpKind::StoreExclusive | OpKind::CompareAndSwap | OpKind::Swap => {
            (Some(AccessKind::Rmw), Atomicity::Acquires)
        }
        OpKind::Add | OpKind::Set | OpKind::Combine => (Some(AccessKind::Rmw), Atomicity::Counts),
        OpKind::Other => (None, Atomicity::Plain),
    }
}

fn operation(kind: OpKind, registers: &[Field], bytes: usize) -> Operation {
    let operands = Vec::from_iter(registers.iter().copied().map(operand));
    let to_memory = |value| Operation::Assign { to: IrOperand::Memory, value };
    match (kind, &operands[..]) {
        (OpKind::LoadExclusive, _) => Operation::LoadExclusive,
        (OpKind::StoreExclusive, _) => Operation::StoreExclusive,
        (OpKind::CompareAndSwap, _) => Operation::CompareAndSwap,
        (_, [IrOperand::Unknown, ..]) => Operation::Other,
        (OpKind::Load, &[to]) => {
            Operation::Assign { to, value: Expression::Copy(IrOperand::Memory) }
        }
        (OpKind::SignedLoad, &[to]) => {
            Operation::Assign { to, value: Expression::SignExtend(IrOperand::Memory) }
        }
        (OpKind::Store, &[from]) => to_memory(Expression::Copy(narrowed(from, bytes as u8))),
        (OpKind::Load, &[low, high]) => Operation::LoadPair([low, high]),
        (OpKind::Store, &[low, high]) => Operation::StorePair([low, high]),
        (OpKind::Swap, &[new, old]) if new == old => Operation::Exchange(old),
        (OpKind::Add, &[_, old]) => Operation::FetchAdd(old),
        (OpKind::Set, &[bits, IrOperand::Constant(0)]) => {
            to_memory(Expression::Or(IrOperand::Memory, bits))
        }
        _ => Operation::Other,
    }
}

/// Returns how many bytes are moved to or from the registers of one field.
fn bytes(opcode: Opcode, field: Field) -> usize {
    let of_vector = |size| match size {
        SIMDSizeCode::B => 1,
        SIMDSizeCode::H => 2,
        SIMDSizeCode::S => 4,
        SIMDSizeCode::D => 8,
        SIMDSizeCode::Q => 16,
    };
    let of_general = |size| if size == SizeCode::X { 8 } else { 4 };
    let repeats = matches!(opcode, Opcode::LD1R | Opcode::LD2R | Opcode::LD3R | Opcode::LD4R);
    match field {
        Field::Register(size, _) => of_general(size),
        Field::RegisterPair(size, _) => 2 * of_general(size),
        Field::SIMDRegister(size, _) => of_vector(size),
        Field::SIMDRegisterGroup(whole, _, element, count) => {
            of_vector(if repeats { element } else { whole }) * usize::from(count)
        }
        Field::SIMDRegisterGroupLane(_, element, count, _) => {
            of_vector(element) * usize::from(count)
        }
        _ => 0,
    }
}

/// Returns the memory operand, and the bytes by which the instruction advances its base register.
fn address(decoded: &Decoded, place: Field, own: u64) -> Option<(MemoryOperand, Option<i32>)> {
    let at = |base, offset: i32| MemoryOperand::at(pointer(SizeCode::X, base), offset.into());
    Some(match place {
        Field::RegPreIndex(base, offset, moves) => (at(base, offset), moves.then_some(offset)),
        Field::RegPostIndex(base, step) => (at(base, 0), Some(step).filter(|step| *step != 0)),
        Field::RegPostIndexReg(base, _) => (at(base, 0), None),
        Field::RegRegOffset(base, index, _, style, shift) => {
            (indexed(at(base, 0), general(SizeCode::X, index), style, shift)?, None)
        }
        _ => {
            let literal = target_of(decoded, own)?.cast_signed();
            let literal = MemoryOperand::at(IrOperand::Constant(0), literal);
            (MemoryOperand { anchor: Anchor::Code, ..literal }, None)
        }
    })
}

/// Adds an extended and shifted index to an operand. Returns `None` for a shift to the right.
pub fn indexed(
    start: MemoryOperand,
    index: IrOperand,
    style: ShiftStyle,
    shift: u8,
) -> Option<MemoryOperand> {
    let extension = match style {
        ShiftStyle::LSL | ShiftStyle::UXTX | ShiftStyle::SXTX => Extension::None,
        ShiftStyle::UXTB => Extension::Zero(8),
        ShiftStyle::UXTH => Extension::Zero(16),
        ShiftStyle::UXTW => Extension::Zero(32),
        ShiftStyle::SXTB => Extension::Sign(8),
        ShiftStyle::SXTH => Extension::Sign(16),
        ShiftStyle::SXTW => Extension::Sign(32),
        ShiftStyle::LSR | ShiftStyle::ASR | ShiftStyle::ROR => return None,
    };
    Some(MemoryOperand { index, extension, scale: 1i64.checked_shl(shift.into())?, ..start })
}
