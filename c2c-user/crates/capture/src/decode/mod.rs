//! Turns the code around a sampled address into a recipe.

mod context;
mod frame;
mod listing;
mod steps;

use c2c_ebpf::recipe::{Arrival, Effects, OperandInfo, Recipe, Resolution};
use c2c_isa::{Architecture, Conventions, Flow, Instruction, Operand, Operation};
use c2c_model::{Atomicity, Kind};
use listing::{Listing, memory_access};
use steps::Replay;

pub fn recipe(isa: &dyn Architecture, code: &[u8], position: usize, arrival: Arrival) -> Recipe {
    let listing = Listing::around(isa, code, position);
    let path = match arrival {
        Arrival::Trap => {
            listing.falls_into(listing.sampled).map(|last| Path::of(&listing, last, last))
        }
        Arrival::Interrupt => stalled(&listing),
    };
    let frame_bytes = frame::bytes_to_return(isa, code, position as u64).map_or(0, u32::from);
    let mut recipe = path.and_then(|path| path.recipe(position)).unwrap_or_default();
    if let (Arrival::Trap, Some(access)) = (arrival, listing.falls_into(listing.sampled)) {
        context::add(&mut recipe, &listing, access);
    }
    if arrival == Arrival::Interrupt
        && recipe.operand.resolution == Resolution::NO_ACCESS
        && listing.stops_among_accesses()
    {
        recipe.operand.resolution = Resolution::UNSTALLED;
    }
    Recipe { frame_bytes, ..recipe }
}

/// Instructions known to have run in this order just before the sample.
struct Path<'a> {
    instructions: &'a [Instruction],
    conventions: &'static Conventions,
    /// Which of them accessed memory.
    access: usize,
}

impl<'a> Path<'a> {
    fn of(listing: &'a Listing, access: usize, last: usize) -> Self {
        let first = listing.block_start(access);
        let instructions = listing.instructions.get(first..=last).unwrap_or_default();
        Self { instructions, conventions: listing.conventions, access: access - first }
    }

    fn recipe(&self, position: usize) -> Option<Recipe> {
        let instruction = self.instructions.get(self.access)?;
        let is_undecodable = instruction.operation == Operation::Undecodable;
        let lacking = if is_undecodable { Resolution::UNDECODABLE } else { Resolution::UNRESOLVED };
        let Some((kind, memory)) = memory_access(instruction).zip(instruction.memory) else {
            let operand = OperandInfo { resolution: lacking, ..OperandInfo::default() };
            return is_undecodable.then(|| Recipe { operand, ..Recipe::default() });
        };
        let replay = || Replay::new(self.conventions, self.instructions, position as u64);
        let (resolution, steps) =
            (replay().steps_to_address(self.access).map(|it| (Resolution::ADDRESS, it)))
                .or_else(|| Some((Resolution::CHASE, replay().steps_to_next_node(instruction)?)))
                .unwrap_or((lacking, Vec::new()));
        let mut recipe = Recipe { length: steps.len() as u16, ..Recipe::default() };
        recipe.steps.get_mut(..steps.len())?.copy_from_slice(&steps);
        recipe.operand = OperandInfo {
            instruction: (instruction.address as i64 - position as i64) as i16,
            resolution,
            size: memory.bytes.clamp(1, 64) as u8,
            effects: Effects::new(
                kind != Kind::Store,
                kind.writes(),
                memory.atomicity != Atomicity::Plain,
                memory.atomicity == Atomicity::Acquires,
            ),
            straight_bytes: 0,
        };
        Some(recipe)
    }
}

/// An interrupt waits for the instruction that is stalling, so it lands on the one that runs next.
fn stalled(listing: &Listing) -> Option<Path<'_>> {
    let sampled = listing.instructions.get(listing.sampled);
    if sampled.is_some_and(|it| matches!(it.operation, Operation::Block { repeats: true, .. })) {
        // It is interrupted part-way, and the time is its own.
        return None;
    }
    // At the top of a loop the sample most likely came round it, unless the loop only retries a
    // compare-and-swap.
    let is_loop = |jump: &usize| {
        let body = listing.instructions.get(listing.sampled..*jump).unwrap_or_default();
        listing.closes_loop(*jump, listing.sampled)
            && !body.iter().any(|it| it.operation == Operation::CompareAndSwap)
    };
    let jumps = || listing.jumps_to(listing.sampled);
    let mut previous: Vec<_> = jumps().filter(is_loop).collect();
    if previous.is_empty() {
        previous.extend(listing.falls_into(listing.sampled).into_iter().chain(jumps()));
    }
    previous.into_iter().find_map(|last| {
        let access = culprit(listing, last).filter(|access| listing.is_keyed(*access))?;
        Some(Path::of(listing, access, last))
    })
}

/// The access that kept instruction `last` from finishing.
fn culprit(listing: &Listing, last: usize) -> Option<usize> {
    let instruction = listing.instructions.get(last)?;
    let earlier = (listing.block_start(last)..last)
        .zip(listing.instructions.get(listing.block_start(last)..)?);
    let mut earlier = earlier.collect::<Vec<_>>().into_iter().rev();
    let may_access =
        |it: &Instruction| it.operation == Operation::Undecodable && it.flow == Flow::Next;
    if instruction.operation == Operation::Fence {
        // It waits for the store before it, as after a Java volatile write.
        let stack = Operand::whole(listing.conventions.stack_pointer);
        let stores = |it: &Instruction| {
            it.memory.is_some_and(|memory| memory.base != stack)
                && memory_access(it).is_some_and(Kind::writes)
        };
        return earlier.find(|(_, it)| stores(it) || may_access(it)).map(|(index, _)| index);
    }
    if matches!(instruction.flow, Flow::Branch(_)) {
        // CPUs fuse a comparison with its branch.
        let (index, compare) = earlier.next()?;
        let fuses = compare.operation == Operation::Compare && memory_access(compare).is_some();
        return (fuses || may_access(compare)).then_some(index);
    }
    (memory_access(instruction).is_some() || may_access(instruction)).then_some(last)
}

#[cfg(test)]
mod tests;
