//! Recognises the helper functions that GCC, Clang and Rust call for an atomic operation, such as
//! `__aarch64_ldadd8_relax`. Each tests whether the CPU has atomic instructions. It then runs one
//! and returns, or else goes on to a loop of exclusives. They are recognised by their code, which
//! even a stripped program has.

use c2c_model::AccessKind;

use super::decode::LENGTH;
use super::lift;
use super::registers::LINK;
use crate::{Atomicity, Flags, Flow, HelperProgress, IrInsn, Operation, Register};

/// The longest helper, which compares and swaps 16 bytes, has no more instructions than this.
const LONGEST: usize = 24;
/// The registers that a helper's test and its loop overwrite.
const SCRATCH: [Register; 4] = [Register(14), Register(15), Register(16), Register(17)];

/// Returns the atomic instruction that a call of a helper stands for.
pub fn as_instruction(call: &IrInsn, callee: &[u8]) -> Option<IrInsn> {
    let atomic = atomic(callee).filter(|_| call.operation == Operation::Call)?;
    let writes = atomic.writes.iter().chain(SCRATCH).chain([LINK]).collect();
    Some(IrInsn { address: call.address, writes, flags: Flags::Replaces, ..atomic })
}

/// Returns whether the access has run, if `position` lies in a helper.
pub fn progress(code: &[u8], position: usize) -> Option<HelperProgress> {
    let mut starts = (0..LONGEST).filter_map(|back| position.checked_sub(back * LENGTH));
    let (start, atomic) = starts.find_map(|start| Some((start, atomic(code.get(start..)?)?)))?;
    let (own, so_far) = ((position - start) as u64, code.get(start..position)?);
    // Another function follows the loop's return.
    let is_return = |it: &IrInsn| it.flow == Flow::Return;
    (lift::all(so_far, 0).filter(is_return).count() < 2).then_some(())?;
    let is_exclusive = |it: IrInsn| it.operation == Operation::LoadExclusive;
    let has_run = own == atomic.end() || lift::all(so_far, 0).any(is_exclusive);
    Some(if has_run { HelperProgress::After } else { HelperProgress::Before })
}

/// Returns the atomic instruction of the helper that `code` starts with, if it starts with one.
fn atomic(code: &[u8]) -> Option<IrInsn> {
    // A mark for indirect branches may come first.
    let mut lifted = lift::all(code, 0).peekable();
    lifted.next_if(|it| it.operation == Operation::Other && it.reads.iter().next().is_none());
    let (flag, _) = lifted.next()?.page()?;
    let [load, test, atomic, last] = [(); 4].map(|()| lifted.next());
    let (load, atomic) = (load?.memory?, atomic?);
    let is_helper = SCRATCH.contains(&flag)
        && (load.base.register(), load.access) == (Some(flag), Some(AccessKind::Load))
        && matches!(test?.flow, Flow::Branch(to) if to == atomic.end() + LENGTH as u64)
        && atomic.memory?.atomicity != Atomicity::Plain
        && last?.flow == Flow::Return;
    is_helper.then_some(atomic)
}
