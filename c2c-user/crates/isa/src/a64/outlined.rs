//! The helpers that GCC, Clang and Rust call for an atomic operation, such as
//! `__aarch64_ldadd8_relax`. Each tests whether the CPU has atomic instructions. It then runs one and
//! returns, or else goes on to a loop of exclusives. They are told by their code, which even a
//! stripped program has.

use c2c_model::{AccessKind, Atomicity};

use super::registers::LINK;
use super::{A64, LENGTH};
use crate::{Architecture, Flags, Flow, IrInsn, Operation, Progress, Register};

/// In instructions. The longest compares and swaps 16 bytes.
const LONGEST: usize = 24;
/// What the test and the loop use.
const SCRATCH: [Register; 4] = [Register(14), Register(15), Register(16), Register(17)];

pub fn as_instruction(call: &IrInsn, callee: &[u8]) -> Option<IrInsn> {
    let atomic = atomic(callee).filter(|_| call.operation == Operation::Call)?;
    let writes = atomic.writes.iter().chain(SCRATCH).chain([LINK]).collect();
    Some(IrInsn { address: call.address, writes, flags: Flags::Replaces, ..atomic })
}

pub fn progress(code: &[u8], position: usize) -> Option<Progress> {
    let mut starts = (0..LONGEST).filter_map(|back| position.checked_sub(back * LENGTH));
    let (start, atomic) = starts.find_map(|start| Some((start, atomic(code.get(start..)?)?)))?;
    let (own, so_far) = ((position - start) as u64, code.get(start..position)?);
    // Another function follows the loop's return.
    let is_return = |it: &IrInsn| it.flow == Flow::Return;
    (A64.lift(so_far, 0).filter(is_return).count() < 2).then_some(())?;
    let is_exclusive = |it: IrInsn| it.operation == Operation::LoadExclusive;
    let has_run = own == atomic.end() || A64.lift(so_far, 0).any(is_exclusive);
    Some(if has_run { Progress::After } else { Progress::Before })
}

/// The atomic instruction of the helper that `code` starts with.
fn atomic(code: &[u8]) -> Option<IrInsn> {
    // A mark for indirect branches may come first.
    let mut lifted = A64.lift(code, 0).peekable();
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
