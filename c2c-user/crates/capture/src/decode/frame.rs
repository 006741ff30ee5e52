//! Where a small function keeps its return address, found by reading on to its `ret`.
//!
//! Unoptimised Rust calls its atomics instead of inlining them, and keeps no frame pointers, so
//! this is the only way to the line that the user wrote.

use c2c_isa::{Architecture, Expression, Flow, Operand, Operation};

const MOST_INSTRUCTIONS: usize = 24;

/// How far the stack pointer moves from `position` until just after the return.
pub fn bytes_to_return(isa: &dyn Architecture, code: &[u8], mut position: u64) -> Option<u16> {
    let stack_pointer = isa.conventions().stack_pointer;
    let whole = Operand::whole(stack_pointer);
    let mut depth = 0i64;
    for _ in 0..MOST_INSTRUCTIONS {
        let instruction = isa.lift(code.get(position as usize..)?, position).next()?;
        depth += match (instruction.operation, instruction.flow) {
            (
                Operation::Assign { to, value: Expression::Add(from, Operand::Constant(bytes)) },
                _,
            ) if to == whole && from == whole => bytes,
            (Operation::Push(_) | Operation::Pop(_), _) | (_, Flow::Return) => {
                instruction.stack_change.into()
            }
            _ if instruction.writes.contains(stack_pointer) => return None,
            _ => 0,
        };
        // Every way to a return frees the same frame, and a jump forward gets there soonest.
        position = match instruction.flow {
            Flow::Return => return depth.try_into().ok(),
            Flow::Next => instruction.end(),
            Flow::Jump(Some(target)) | Flow::Branch(target) if target > position => target,
            _ => return None,
        };
    }
    None
}
