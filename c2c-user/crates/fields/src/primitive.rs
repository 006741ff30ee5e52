//! Recognises the functions of locks and atomics by what they do, for when a name does not say so
//! or has been stripped.

use c2c_isa::{Atomicity, Flow, IrInsn, Operation};
use c2c_model::{AccessKind, Argument, is_common_type};
use c2c_symbols::BinaryRef;

use crate::flow::{Dataflow, Dataflows};

const MAX_FUNCTION_BYTES: u64 = 256;
/// A lock's words lie within this many bytes.
const MAX_LOCK_BYTES: i64 = 16;

/// The kind of a small function that uses no memory but the first bytes behind one argument.
#[derive(Clone, Copy, PartialEq)]
pub enum Primitive {
    Acquires,
    /// It writes once, as an unlock does, or an atomic operation that was not inlined.
    WritesOnce,
}

/// Classifies the function at an address, if it works on whatever it is given and knows no more of
/// that than a lock or an atomic would.
pub fn primitive_at(binary: BinaryRef, address: u64, flows: &mut Dataflows) -> Option<Primitive> {
    let extent = binary.extent_at(address).filter(|it| it.end - it.start <= MAX_FUNCTION_BYTES);
    let flow = extent.and_then(|extent| flows.untyped(binary, extent));
    let primitive = primitive(&*flow?)?;
    let typed = flows.typed(binary, address).ok();
    let pointers = typed.iter().flat_map(|it| it.operands.values()).filter(|it| !it.is_local);
    let mut types = pointers.flat_map(|operand| &operand.objects).map(|pointer| pointer.ty);
    let knows_no_more = types.all(|ty| {
        let size = ty.size().unwrap_or(i64::MAX);
        !ty.is_users()
            || ty.name().is_some_and(|name| is_common_type(&name))
            || size <= MAX_LOCK_BYTES
                && (primitive == Primitive::Acquires || ty.leaves(0..size).len() == 1)
    });
    knows_no_more.then_some(primitive)
}

fn primitive(flow: &Dataflow) -> Option<Primitive> {
    let is_access = |it: &&IrInsn| {
        it.memory.is_some_and(|memory| memory.access.is_some()) && it.flow == Flow::Next
    };
    let accesses = flow.instructions.iter().filter(is_access).filter_map(|instruction| {
        let operand = flow.operands.get(&instruction.address).filter(|it| !it.is_local)?;
        Some((operand.argument, instruction.memory?))
    });
    let accesses: Vec<_> = accesses.collect();
    let (first, only) = *accesses.first()?;
    let register = first?.register;
    let is_in_lock =
        |at: Argument| at.register == register && (0..MAX_LOCK_BYTES).contains(&at.offset);
    accesses.iter().all(|(at, _)| at.is_some_and(is_in_lock)).then_some(())?;

    let has = |atomicity| accesses.iter().any(|(_, memory)| memory.atomicity == atomicity);
    let pauses = flow.instructions.iter().any(|it| it.operation == Operation::Pause);
    let runs_straight =
        flow.instructions.iter().all(|it| matches!(it.flow, Flow::Next | Flow::Return));
    if runs_straight {
        let writes = only.atomicity != Atomicity::Plain || only.access == Some(AccessKind::Store);
        (accesses.len() == 1 && writes).then_some(Primitive::WritesOnce)
    } else {
        (has(Atomicity::Acquires) || has(Atomicity::Counts) && pauses)
            .then_some(Primitive::Acquires)
    }
}
