//! Works out what the code around a watched access shows. A trap delays its thread so much that the
//! timing of hits cannot show these things.

use c2c_ebpf::recipe::{Locking, Recipe, Slot, ValueSource, Written};
use c2c_isa::{Expression, Flags, Flow, IrInsn, IrOperand, Operation, Register};
use c2c_model::AccessKind;

use super::listing::{CodeListing, memory_access, place};

/// This many instructions with no call or loop take a few nanoseconds, far less than a transfer.
const STRAIGHT_INSTRUCTIONS: usize = 32;
/// No prefetcher follows longer steps.
const LONGEST_STEP: u64 = 2048;

/// Adds to a hit's recipe how far the code runs straight on, whether the load is unused, whether a
/// loop sweeps the address, and where the written value is.
pub fn add(recipe: &mut Recipe, listing: &CodeListing, access: usize) {
    let Some([instruction, later @ ..]) = listing.instructions.get(access..) else { return };
    // A loop that spins on the same data cannot have gone round without another hit.
    let spins = |from: u64, to: u64| {
        let mut body = listing.instructions.iter().filter(|it| (from..=to).contains(&it.address));
        body.any(|it| place(it) == place(instruction))
    };
    let goes_on = |it: &&IrInsn| match it.flow {
        Flow::Next => true,
        Flow::Branch(target) | Flow::Jump(Some(target)) => {
            target > it.address || spins(target, it.address)
        }
        _ => false,
    };
    let last = later.iter().take(STRAIGHT_INSTRUCTIONS).take_while(goes_on).last();
    recipe.operand.straight_bytes =
        last.map_or(0, |last| last.address - instruction.address).min(255) as u8;
    let (probes, sweeps) = (is_unused_load(instruction, later), sweeps(listing, access).is_some());
    let fails = recipe.operand.effects.locking() == Locking::Exclusive;
    let (written, value) = value(listing, instruction)
        .filter(|_| !fails)
        .unwrap_or((Written::Unknown, ValueSource::default()));
    recipe.operand.effects = recipe.operand.effects.in_context(probes, sweeps, written);
    recipe.value = value;
}

/// Finds the register or constant that holds a write's value. Reading the memory would trap again.
fn value(listing: &CodeListing, write: &IrInsn) -> Option<(Written, ValueSource)> {
    let (written, operand) = match write.operation {
        Operation::Assign { to: IrOperand::Memory, value: Expression::Copy(source) } => {
            (Written::Stored, source)
        }
        Operation::Assign { to: IrOperand::Memory, value: Expression::Or(_, bits) } => {
            (Written::Set, bits)
        }
        Operation::Exchange(new) if listing.isa.sampling().traps_before => (Written::Stored, new),
        Operation::Exchange(old) => (Written::Replaced, old),
        _ => return None,
    };
    let (slot, constant) = match operand {
        IrOperand::Constant(number) => (Slot::ZERO, number as i32),
        _ => (Slot(listing.conventions.saved_word(operand.register()?)?), 0),
    };
    Some((written, ValueSource { slot, constant, ..ValueSource::default() }))
}

/// Returns whether all that a load sets is overwritten before anything can read it.
fn is_unused_load(load: &IrInsn, later: &[IrInsn]) -> bool {
    let (Some(AccessKind::Load), mut later) = (memory_access(load), later.iter()) else {
        return false;
    };
    match load.operation {
        Operation::Compare => later
            .find(|it| it.flags != Flags::Other || it.flow != Flow::Next)
            .is_some_and(|it| match it.flags {
                Flags::Other => matches!(it.flow, Flow::Call(_) | Flow::Return),
                flags => flags == Flags::Replaces,
            }),
        Operation::Assign {
            to: IrOperand::Register { register, .. },
            value: Expression::Copy(_) | Expression::SignExtend(_),
        } => later
            .take_while(|it| it.flow == Flow::Next && !it.reads.contains(register))
            .any(|it| it.writes.contains(register)),
        _ => false,
    }
}

/// Returns `Some` if the innermost loop around an access changes its address by a fixed step only.
fn sweeps(listing: &CodeListing, access: usize) -> Option<()> {
    let body = listing.loop_around(access)?;
    let memory = listing.instructions.get(access)?.memory?;
    let registers = [memory.base, memory.index].into_iter().filter_map(IrOperand::register);
    let changing: Vec<_> = registers.filter(|register| changes(body, *register)).collect();
    let calls = body.iter().any(|it| matches!(it.flow, Flow::Call(_)));
    (!calls && !changing.is_empty() && changing.iter().all(|it| steps(body, *it))).then_some(())
}

fn changes(body: &[IrInsn], register: Register) -> bool {
    body.iter().any(|it| it.writes.contains(register))
}

/// Returns whether a loop changes a register only by adding or subtracting fixed amounts.
fn steps(body: &[IrInsn], register: Register) -> bool {
    let advances = |it: &IrInsn| it.advance.is_some_and(|by| by.register == register);
    let is_fixed = |step| match step {
        IrOperand::Constant(bytes) => bytes.unsigned_abs() <= LONGEST_STEP,
        IrOperand::Register { register, .. } => !changes(body, register),
        IrOperand::Memory | IrOperand::Unknown => false,
    };
    body.iter().filter(|it| it.writes.contains(register)).all(|it| {
        advances(it) || matches!(
            it.operation,
            Operation::Assign { value: Expression::Add(_, step) | Expression::Subtract(_, step), .. }
                if is_fixed(step)
        )
    })
}
