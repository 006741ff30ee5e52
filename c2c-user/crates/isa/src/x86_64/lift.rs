//! Lifts an x86-64 instruction that iced has decoded to the IR.

use c2c_model::AccessKind;
use iced_x86::{
    FlowControl, Instruction as Decoded, InstructionInfo, Mnemonic, OpAccess, OpKind, RflagsBits,
    UsedRegister,
};

use super::registers::{self, RAX, RDI, RSP};
use crate::{
    Advance, Anchor, Atomicity, Expression, Extension, Flags, Flow, IrInsn, IrOperand,
    MemoryOperand, Operation,
};

pub fn instruction(decoded: &Decoded, info: &InstructionInfo) -> IrInsn {
    let written =
        info.used_registers().iter().filter(|it| kind(it.access()).is_some_and(AccessKind::writes));
    // Writing one or two bytes of a register keeps the others.
    let is_read = |it: &&UsedRegister| it.access() != OpAccess::Write || it.register().size() < 4;
    let read = info.used_registers().iter().filter(is_read);
    IrInsn {
        address: decoded.ip(),
        length: decoded.len() as u8,
        flow: flow(decoded),
        operation: operation(decoded),
        memory: memory(decoded, info),
        writes: written.filter_map(|used| registers::containing(used.register())).collect(),
        reads: read.filter_map(|used| registers::containing(used.register())).collect(),
        flags: flags(decoded),
        // A callee takes its return address off again.
        advance: Some(Advance { register: RSP, bytes: decoded.stack_pointer_increment() })
            .filter(|it| it.bytes != 0 && decoded.mnemonic() != Mnemonic::Call),
    }
}

/// Describes an instruction that iced does not know. `twin` does the same with other registers.
pub fn undecodable(address: u64, length: u8, twin: Option<IrInsn>) -> IrInsn {
    let (base, index) = (IrOperand::Unknown, IrOperand::Unknown);
    let memory = twin.and_then(|it| it.memory);
    IrInsn {
        address,
        length,
        flow: twin.map_or(Flow::Next, |it| it.flow),
        operation: Operation::Undecodable,
        memory: memory.map(|it| MemoryOperand { anchor: Anchor::Zero, base, index, ..it }),
        writes: registers::all(),
        reads: registers::all(),
        flags: Flags::Reads,
        advance: None,
    }
}

fn flags(decoded: &Decoded) -> Flags {
    const CONDITIONS: u32 = RflagsBits::CF | RflagsBits::ZF | RflagsBits::SF | RflagsBits::OF;
    if decoded.rflags_read() & (CONDITIONS | RflagsBits::PF) != 0 {
        Flags::Reads
    } else if decoded.rflags_modified() & CONDITIONS == CONDITIONS {
        Flags::Replaces
    } else {
        Flags::Other
    }
}

fn flow(decoded: &Decoded) -> Flow {
    let target = (decoded.op0_kind() == OpKind::NearBranch64).then(|| decoded.near_branch64());
    match decoded.flow_control() {
        FlowControl::Next => Flow::Next,
        FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => Flow::Jump(target),
        FlowControl::ConditionalBranch | FlowControl::XbeginXabortXend => {
            target.map_or(Flow::Next, Flow::Branch)
        }
        FlowControl::Call | FlowControl::IndirectCall => Flow::Call(target),
        FlowControl::Return => Flow::Return,
        FlowControl::Interrupt | FlowControl::Exception => Flow::Stop,
    }
}

fn operation(decoded: &Decoded) -> Operation {
    let first = operand(decoded, 0);
    let changes_nothing =
        decoded.has_lock_prefix() && operand(decoded, 1) == IrOperand::Constant(0);
    match decoded.mnemonic() {
        Mnemonic::INVALID => Operation::Invalid,
        Mnemonic::Call => Operation::Call,
        Mnemonic::Push => Operation::Push(first),
        Mnemonic::Pop => Operation::Pop(first),
        Mnemonic::Cmp | Mnemonic::Test => Operation::Compare,
        Mnemonic::Cmpxchg | Mnemonic::Cmpxchg8b | Mnemonic::Cmpxchg16b => Operation::CompareAndSwap,
        Mnemonic::Xchg if first == IrOperand::Memory => Operation::Exchange(operand(decoded, 1)),
        Mnemonic::Xadd if first == IrOperand::Memory => Operation::FetchAdd(operand(decoded, 1)),
        Mnemonic::Mfence => Operation::Fence,
        // Compilers use these for a fence, since they are quicker.
        Mnemonic::Add | Mnemonic::Or if changes_nothing => Operation::Fence,
        Mnemonic::Pause => Operation::Pause,
        Mnemonic::Nop | Mnemonic::Int3 => Operation::Padding,
        Mnemonic::Cdqe => Operation::Assign {
            to: IrOperand::whole(RAX),
            value: Expression::SignExtend(IrOperand::Register { register: RAX, bytes: 4 }),
        },
        _ if decoded.is_string_instruction() => Operation::Block {
            destination: RDI,
            element_bytes: decoded.memory_size().size(),
            repeats: decoded.has_rep_prefix(),
        },
        _ => match expression(decoded).filter(|_| first != IrOperand::Unknown) {
            Some(value) => Operation::Assign { to: first, value },
            None => Operation::Other,
        },
    }
}

/// Returns the value that goes into the first operand.
fn expression(decoded: &Decoded) -> Option<Expression> {
    let [first, second, third] = [0, 1, 2].map(|number| operand(decoded, number));
    Some(match (decoded.mnemonic(), second, third) {
        (Mnemonic::Mov | Mnemonic::Movzx, ..) => Expression::Copy(second),
        (Mnemonic::Movsx | Mnemonic::Movsxd, ..) => Expression::SignExtend(second),
        (Mnemonic::Lea, ..) => Expression::Address,
        (Mnemonic::Xor, ..) if first == second => Expression::Copy(IrOperand::Constant(0)),
        (Mnemonic::Add, ..) if first == second => Expression::Multiply(first, 2),
        (Mnemonic::Add, ..) => Expression::Add(first, second),
        (Mnemonic::Sub, ..) => Expression::Subtract(first, second),
        (Mnemonic::Inc, ..) => Expression::Add(first, IrOperand::Constant(1)),
        (Mnemonic::Dec, ..) => Expression::Add(first, IrOperand::Constant(-1)),
        (Mnemonic::And, ..) => Expression::And(first, second),
        (Mnemonic::Or, ..) => Expression::Or(first, second),
        (Mnemonic::Shl | Mnemonic::Sal, IrOperand::Constant(bits), _) => {
            // The CPU uses only the low five or six bits of the count.
            let wide = decoded.op0_register().is_gpr64() || decoded.memory_size().size() == 8;
            Expression::Multiply(first, 1 << (bits & if wide { 63 } else { 31 }))
        }
        (Mnemonic::Imul, _, IrOperand::Constant(factor)) => Expression::Multiply(second, factor),
        (other, ..) if (Mnemonic::Cmova..=Mnemonic::Cmovs).contains(&other) => {
            Expression::Either(first, second)
        }
        _ => return None,
    })
}

fn operand(decoded: &Decoded, number: u32) -> IrOperand {
    match decoded.op_kind(number) {
        _ if number >= decoded.op_count() => IrOperand::Unknown,
        OpKind::Register => registers::operand(decoded.op_register(number)),
        OpKind::Memory => IrOperand::Memory,
        OpKind::Immediate32 => IrOperand::Constant(decoded.immediate32().cast_signed().into()),
        _ if let Ok(bits) = decoded.try_immediate(number) => IrOperand::Constant(bits as i64),
        _ => IrOperand::Unknown,
    }
}

fn memory(decoded: &Decoded, info: &InstructionInfo) -> Option<MemoryOperand> {
    let number = decoded.op_kinds().position(|kind| kind == OpKind::Memory)?;
    let relative = decoded.is_ip_rel_memory_operand();
    let term = |register| match register {
        _ if relative => IrOperand::Constant(0),
        iced_x86::Register::None => IrOperand::Constant(0),
        _ => registers::operand(register),
    };
    Some(MemoryOperand {
        anchor: match decoded.segment_prefix() {
            iced_x86::Register::GS => Anchor::Cpu,
            _ if relative => Anchor::Code,
            iced_x86::Register::FS => Anchor::Thread,
            _ => Anchor::Zero,
        },
        base: term(decoded.memory_base()),
        index: term(decoded.memory_index()),
        extension: Extension::None,
        scale: decoded.memory_index_scale().into(),
        displacement: decoded.memory_displacement64().cast_signed(),
        bytes: decoded.memory_size().size(),
        access: kind(info.op_access(number as u32)),
        atomicity: atomicity(decoded),
    })
}

fn kind(access: OpAccess) -> Option<AccessKind> {
    match access {
        OpAccess::Read | OpAccess::CondRead => Some(AccessKind::Load),
        OpAccess::Write | OpAccess::CondWrite => Some(AccessKind::Store),
        OpAccess::ReadWrite | OpAccess::ReadCondWrite => Some(AccessKind::Rmw),
        OpAccess::None | OpAccess::NoMemAccess => None,
    }
}

fn atomicity(decoded: &Decoded) -> Atomicity {
    use Mnemonic::{Btr, Bts, Cmpxchg, Cmpxchg8b, Cmpxchg16b, Xchg};
    match (decoded.mnemonic(), decoded.has_lock_prefix()) {
        (Xchg | Cmpxchg | Cmpxchg8b | Cmpxchg16b, _) | (Bts | Btr, true) => Atomicity::Acquires,
        (_, true) => Atomicity::Counts,
        (_, false) => Atomicity::Plain,
    }
}
