//! Finds whether code uses the result of an add to memory. That tells a statistics counter, whose
//! result is ignored, from a ticket or a sequence number.

use c2c_isa::{Conventions, Expression, Flags, Flow, IrInsn, IrOperand, Operation, Register};
use c2c_model::AddResult;

/// No more instructions than this are followed, on all paths together.
const MAX_STEPS: usize = 200;

/// Returns whether the result of an add is used. `code` gives the instruction at an address.
/// Returns `None` if this is no add, or if its result goes where it cannot be followed.
pub fn add_result(
    add: &IrInsn,
    code: impl Fn(u64) -> Option<IrInsn>,
    conventions: &Conventions,
) -> Option<AddResult> {
    match add.operation {
        Operation::Assign {
            to: IrOperand::Memory,
            value: Expression::Add(..) | Expression::Subtract(..),
        } => {
            let later = std::iter::successors(code(add.end()), |it| code(it.end()));
            let mut later = later.take(MAX_STEPS);
            let next = later.find(|it| it.flags != Flags::Other || it.flow != Flow::Next)?;
            Some(if next.flags == Flags::Reads { AddResult::Used } else { AddResult::Ignored })
        }
        Operation::FetchAdd(IrOperand::Constant(_)) => Some(AddResult::Ignored),
        Operation::FetchAdd(result) => follow(add.end(), result.register()?, code, conventions),
        _ => None,
    }
}

fn follow(
    start: u64,
    result: Register,
    code: impl Fn(u64) -> Option<IrInsn>,
    conventions: &Conventions,
) -> Option<AddResult> {
    let (mut open, mut seen, mut is_lost) = (vec![(start, result)], Vec::new(), false);
    while let Some((address, register)) = open.pop() {
        if seen.contains(&(address, register)) {
            continue;
        }
        seen.push((address, register));
        let instruction = code(address).filter(|_| seen.len() < MAX_STEPS)?;
        let is_passed = conventions.arguments.contains(&register) || register == conventions.result;
        match instruction.operation {
            _ if !instruction.reads.contains(register) => {}
            Operation::Assign { to, value: Expression::Copy(from) }
                if from.register() == Some(register) =>
            {
                // Unoptimised code saves every result, whether it uses it or not.
                is_lost |= to == IrOperand::Memory;
                open.extend(to.register().map(|copy| (instruction.end(), copy)));
            }
            // Go works out the new value, for a caller that may not want it.
            Operation::Assign { to, value: Expression::Add(_, IrOperand::Constant(_)) }
                if to.register() == Some(register) =>
            {
                open.push((instruction.end(), register));
            }
            _ => return Some(AddResult::Used),
        }
        let next = match instruction.flow {
            _ if instruction.writes.contains(register) => [None; 2],
            Flow::Next => [Some(instruction.end()), None],
            Flow::Branch(target) => [Some(instruction.end()), Some(target)],
            Flow::Jump(Some(target)) => [Some(target), None],
            Flow::Call(_) if !is_passed => [Some(instruction.end()), None],
            Flow::Return if register != conventions.result => [None; 2],
            Flow::Stop => [None; 2],
            Flow::Call(_) | Flow::Jump(None) | Flow::Return => {
                is_lost = true;
                [None; 2]
            }
        };
        open.extend(next.into_iter().flatten().map(|address| (address, register)));
    }
    (!is_lost).then_some(AddResult::Ignored)
}
