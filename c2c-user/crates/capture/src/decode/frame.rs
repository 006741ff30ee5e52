//! Finds where a small function keeps its return address, by reading on to its `ret`.
//!
//! Neither the C library's locks nor unoptimised Rust's atomics are inlined or keep frame pointers,
//! so this is the only way to the line that the user wrote.

use std::collections::VecDeque;

use c2c_ebpf::recipe::{Epilogue, ReturnAddress};
use c2c_isa::{Conventions, Expression, Flow, IrInsn, IrOperand, Operation};

use super::listing::{CodeListing, movement};

const MAX_INSTRUCTIONS: usize = 48;

/// The state of the stack frame, part of the way from the sample to a return.
#[derive(Clone, Copy)]
struct FrameState {
    /// How far the stack pointer has moved.
    depth: i64,
    link: Link,
}

/// What the link register holds.
#[derive(Clone, Copy)]
enum Link {
    AsSampled,
    /// It was reloaded from this offset above the sampled stack pointer.
    Restored(i64),
    Lost,
}

/// Searches forwards for a return. Every way there frees the same frame, so any will do that makes
/// no call.
pub fn epilogue(listing: &CodeListing) -> Option<Epilogue> {
    let start = FrameState { depth: 0, link: Link::AsSampled };
    let mut ways = VecDeque::from([(listing.position, start)]);
    for _ in 0..MAX_INSTRUCTIONS {
        let (position, before) = ways.pop_front()?;
        let Some(instruction) = listing.at(position) else { continue };
        let Some(after) = before.after(&instruction, listing.conventions) else { continue };
        let (next, target) = match instruction.flow {
            Flow::Return => return after.epilogue(listing.conventions),
            Flow::Next => (Some(instruction.end()), None),
            Flow::Branch(target) if target > position => (Some(instruction.end()), Some(target)),
            Flow::Jump(target) => (None, target.filter(|target| *target > position)),
            _ => (None, None),
        };
        ways.extend(next.into_iter().chain(target).map(|position| (position, after)));
    }
    None
}

impl FrameState {
    /// Applies an instruction. Returns `None` if the stack pointer is unknown from then on.
    fn after(self, instruction: &IrInsn, conventions: &Conventions) -> Option<Self> {
        let stack_pointer = conventions.stack_pointer;
        let whole = IrOperand::whole(stack_pointer);
        let change = match movement(instruction, stack_pointer) {
            Some((IrOperand::Constant(by), 8)) => by,
            _ => (!instruction.writes.contains(stack_pointer)).then_some(0)?,
        };
        let link = match conventions.link_register.filter(|it| instruction.writes.contains(*it)) {
            None => self.link,
            Some(link) => (offset_loaded(instruction, IrOperand::whole(link), whole))
                .map_or(Link::Lost, |offset| Link::Restored(self.depth + offset)),
        };
        Some(Self { depth: self.depth + change, link })
    }

    fn epilogue(self, conventions: &Conventions) -> Option<Epilogue> {
        let (by, offset) = match (conventions.link_register, self.link) {
            (None, _) => (ReturnAddress::ON_STACK, self.depth - conventions.return_address_bytes),
            (_, Link::AsSampled) => (ReturnAddress::IN_LINK, 0),
            (_, Link::Restored(offset)) => (ReturnAddress::ON_STACK, offset),
            (_, Link::Lost) => return None,
        };
        Some(Epilogue {
            by,
            offset: offset.try_into().ok()?,
            frame_bytes: self.depth.try_into().ok()?,
        })
    }
}

/// Returns the offset from `base` at which an instruction loads `register`, if it does.
fn offset_loaded(load: &IrInsn, register: IrOperand, base: IrOperand) -> Option<i64> {
    let memory = load.memory.filter(|it| (it.base, it.index) == (base, IrOperand::Constant(0)))?;
    let within = match load.operation {
        Operation::Assign { value: Expression::Copy(IrOperand::Memory), .. } => 0,
        Operation::LoadPair(pair) => 8 * pair.iter().position(|it| *it == register)? as i64,
        _ => return None,
    };
    Some(memory.displacement + within)
}
