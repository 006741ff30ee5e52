//! Lifts A64 code to the IR. Control flow is handled here, and the rest in the modules beside it.

use c2c_model::AccessKind;
use yaxpeax_arm::armv8::a64::{Instruction as Decoded, Opcode, Operand as Field, SizeCode};

use super::decode::{LENGTH, decode, target_of};
use super::registers::{self, LINK, named_in};
use super::{arithmetic, memory};
use crate::{Flags, Flow, IrInsn, IrOperand, MemoryOperand, Operation, Register, RegisterSet};

pub fn all(code: &[u8], address: u64) -> impl Iterator<Item = IrInsn> {
    let placed = code.as_chunks().0.iter().zip((0..).step_by(LENGTH));
    placed.map(move |(word, at)| instruction(*word, address.wrapping_add(at)))
}

pub fn instruction(word: [u8; LENGTH], address: u64) -> IrInsn {
    let inert = IrInsn {
        address,
        length: LENGTH as u8,
        flow: Flow::Next,
        operation: Operation::Other,
        memory: None,
        writes: RegisterSet::default(),
        reads: RegisterSet::default(),
        flags: Flags::Other,
        advance: None,
    };
    let bits = u32::from_le_bytes(word);
    let Some(decoded) = decode(word) else { return unknown(bits, inert) };
    let known = IrInsn {
        reads: named_in(&decoded.operands).collect(),
        flags: flags(decoded.opcode),
        ..inert
    };
    control(&decoded, bits, known)
        .or_else(|| memory::instruction(&decoded, known))
        .unwrap_or_else(|| arithmetic::instruction(&decoded, known))
}

/// Lifts an instruction that yaxpeax does not know, as far as its top bits show what it is.
fn unknown(bits: u32, inert: IrInsn) -> IrInsn {
    let undecodable = IrInsn {
        operation: Operation::Undecodable,
        reads: registers::all(),
        flags: Flags::Reads,
        ..inert
    };
    let vector = |kind| {
        let memory = MemoryOperand::at(IrOperand::Unknown, 0);
        // No scalable vector is shorter.
        let memory = Some(MemoryOperand { bytes: 16, access: Some(kind), ..memory });
        IrInsn { memory, ..undecodable }
    };
    match (bits >> 25 & 0xf, bits >> 29) {
        (0b0010, 0b111) => vector(AccessKind::Store),
        (0b0010, 0b100..) => vector(AccessKind::Load),
        // Scalable arithmetic, whose result may be for a general register.
        (0b0010, _) => IrInsn {
            operation: Operation::Other,
            writes: RegisterSet::from_iter([Register(bits as u8 & 31)]),
            ..undecodable
        },
        (0b0000, ..0b100) | (0b0001 | 0b0011, _) => {
            IrInsn { operation: Operation::Invalid, flow: Flow::Stop, ..inert }
        }
        _ => IrInsn { writes: registers::all(), ..undecodable },
    }
}

fn flags(opcode: Opcode) -> Flags {
    use Opcode::*;
    match opcode {
        Bcc(_) | BCcc(_) | CSEL | CSINC | CSINV | CSNEG | FCSEL | CCMN | CCMP | FCCMP | FCCMPE
        | ADC | ADCS | SBC | SBCS => Flags::Reads,
        ADDS | SUBS | ANDS | BICS | FCMP | FCMPE => Flags::Replaces,
        _ => Flags::Other,
    }
}

/// Lifts a branch, a barrier, a hint or a system instruction. Returns `None` for any other.
fn control(decoded: &Decoded, bits: u32, known: IrInsn) -> Option<IrInsn> {
    use Opcode::*;
    const NOP: u32 = 0xd503_201f;
    const YIELD: u32 = 0xd503_203f;
    const WFE: u32 = 0xd503_205f;
    /// This is `dc zva` without its register. It clears a block that has 64 bytes on every server.
    const DC_ZVA: u32 = 0xd50b_7420;
    let target = target_of(decoded, known.address);
    let flows = |flow| IrInsn { flow, ..known };
    let does = |operation| IrInsn { operation, ..known };
    Some(match decoded.opcode {
        B | BR | BRAA | BRAAZ | BRAB | BRABZ => flows(Flow::Jump(target)),
        Bcc(_) | BCcc(_) | CBZ | CBNZ | TBZ | TBNZ => flows(Flow::Branch(target?)),
        BL | BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ => IrInsn {
            operation: Operation::Call,
            writes: RegisterSet::from_iter([LINK]),
            ..flows(Flow::Call(target))
        },
        RET | RETAA | RETAB | RETAASPPC | RETABSPPC | RETAASPPCR | RETABSPPCR => {
            flows(Flow::Return)
        }
        SVC | HVC | SMC => IrInsn {
            writes: RegisterSet::from_iter([registers::CONVENTIONS.result]),
            ..flows(Flow::Call(None))
        },
        UDF => IrInsn { operation: Operation::Invalid, ..flows(Flow::Stop) },
        BRK | HLT | ERET | ERETAA | ERETAB => flows(Flow::Stop),
        DMB(_) | DSB(_) => does(Operation::Fence),
        // Spin loops use it, since `yield` does nothing on most cores.
        ISB => does(Operation::Pause),
        _ if bits == YIELD || bits == WFE => does(Operation::Pause),
        _ if bits == NOP => does(Operation::Padding),
        _ if bits & !31 == DC_ZVA => {
            let block = MemoryOperand::at(registers::general(SizeCode::X, bits as u16 & 31), 0);
            let memory =
                Some(MemoryOperand { bytes: 64, access: Some(AccessKind::Store), ..block });
            IrInsn { memory, ..known }
        }
        MSR | SYS(_) | RMIF | SETF8 | SETF16 => known,
        // Signing a return address leaves it where it is.
        _ if decoded.operands[0] == Field::Nothing => known,
        _ => return None,
    })
}
