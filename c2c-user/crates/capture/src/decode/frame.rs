//! Where a small function keeps its return address, found by reading on to its `ret`.
//!
//! Neither the C library's locks nor unoptimised Rust's atomics are inlined or keep frame pointers,
//! so this is the only way to the line that the user wrote.

use std::collections::VecDeque;

use c2c_isa::{Architecture, Expression, Flow, Instruction, Operand, Operation};

const MOST_INSTRUCTIONS: usize = 48;

/// How far the stack pointer moves from `position` until just after the return. Every way to a
/// return frees the same frame, so any will do that makes no call.
pub fn bytes_to_return(isa: &dyn Architecture, code: &[u8], position: u64) -> Option<u16> {
    let mut ways = VecDeque::from([(position, 0i64)]);
    for _ in 0..MOST_INSTRUCTIONS {
        let (position, depth) = ways.pop_front()?;
        let lifted = code.get(position as usize..).and_then(|it| isa.lift(it, position).next());
        let Some((instruction, change)) = lifted.and_then(|it| Some((it, stack_change(isa, &it)?)))
        else {
            continue;
        };
        let (next, target) = match instruction.flow {
            Flow::Return => return (depth + change).try_into().ok(),
            Flow::Next => (Some(instruction.end()), None),
            Flow::Branch(target) if target > position => (Some(instruction.end()), Some(target)),
            Flow::Jump(target) => (None, target.filter(|target| *target > position)),
            _ => (None, None),
        };
        ways.extend(next.into_iter().chain(target).map(|position| (position, depth + change)));
    }
    None
}

/// `None` if it is unknown.
fn stack_change(isa: &dyn Architecture, instruction: &Instruction) -> Option<i64> {
    let stack_pointer = isa.conventions().stack_pointer;
    let whole = Operand::whole(stack_pointer);
    match (instruction.operation, instruction.flow) {
        (Operation::Assign { to, value: Expression::Add(from, Operand::Constant(bytes)) }, _)
            if to == whole && from == whole =>
        {
            Some(bytes)
        }
        (Operation::Push(_) | Operation::Pop(_), _) | (_, Flow::Return) => {
            Some(instruction.stack_change.into())
        }
        _ => (!instruction.writes.contains(stack_pointer)).then_some(0),
    }
}
