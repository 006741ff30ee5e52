//! Turns the code around a sampled address into a recipe.

mod frame;
mod listing;
mod steps;

use c2c_ebpf::recipe::{Arrival, Effects, OperandInfo, Outcome, Recipe};
use iced_x86::{FlowControl, Instruction, Mnemonic, OpAccess, OpKind, Register};
use listing::{Listing, memory_access};

pub fn recipe(code: &[u8], position: usize, arrival: Arrival) -> Recipe {
    let listing = Listing::around(code, position);
    let path = match arrival {
        Arrival::Trap => {
            listing.falls_into(listing.sampled).map(|last| Path::of(&listing, last, last))
        }
        Arrival::Interrupt => stalled(&listing),
    };
    let frame_bytes = frame::bytes_to_return(code, position).map_or(0, u32::from);
    Recipe { frame_bytes, ..path.and_then(|path| path.recipe(position)).unwrap_or_default() }
}

/// Instructions known to have run in this order just before the sample.
struct Path<'a> {
    instructions: &'a [Instruction],
    /// Which of them accessed memory.
    access: usize,
}

impl<'a> Path<'a> {
    fn of(listing: &'a Listing, access: usize, last: usize) -> Self {
        let first = listing.block_start(access);
        let instructions = listing.instructions.get(first..=last).unwrap_or_default();
        Self { instructions, access: access - first }
    }

    fn recipe(&self, position: usize) -> Option<Recipe> {
        let instruction = self.instructions.get(self.access)?;
        let access = memory_access(instruction)?;
        let reads = !matches!(access, OpAccess::Write | OpAccess::CondWrite);
        let writes = !matches!(access, OpAccess::Read | OpAccess::CondRead);
        use Mnemonic::{Btr, Bts, Cmpxchg, Cmpxchg8b, Cmpxchg16b, Xchg};
        let acquires = matches!(instruction.mnemonic(), Xchg | Cmpxchg | Cmpxchg8b | Cmpxchg16b)
            || matches!(instruction.mnemonic(), Bts | Btr) && instruction.has_lock_prefix();

        let (outcome, steps) = steps::to_address(self.instructions, self.access, position as u64)
            .map(|steps| (Outcome::ADDRESS, steps))
            .or_else(|| Some((Outcome::CHASE, steps::to_next_node(instruction)?)))
            .unwrap_or((Outcome::UNRESOLVED, Vec::new()));
        let mut recipe = Recipe { length: steps.len() as u16, ..Recipe::default() };
        recipe.steps.get_mut(..steps.len())?.copy_from_slice(&steps);
        recipe.operand = OperandInfo {
            instruction: (instruction.ip() as i64 - position as i64) as i16,
            outcome,
            size: instruction.memory_size().size().clamp(1, 64) as u8,
            effects: Effects::new(reads, writes, instruction.has_lock_prefix(), acquires),
            unused: 0,
        };
        Some(recipe)
    }
}

/// An interrupt waits for the instruction that is stalling, so it lands on the one that runs next.
fn stalled(listing: &Listing) -> Option<Path<'_>> {
    let sampled = listing.instructions.get(listing.sampled);
    if sampled.is_some_and(|it| it.is_string_instruction() && it.has_rep_prefix()) {
        // It is interrupted part-way, and the time is its own.
        return None;
    }
    // At the top of a loop the sample most likely came round it, unless the loop only retries a
    // compare-and-swap.
    let is_loop = |jump: &usize| {
        let body = listing.instructions.get(listing.sampled..*jump).unwrap_or_default();
        *jump >= listing.sampled && !body.iter().any(|it| it.mnemonic() == Mnemonic::Cmpxchg)
    };
    let jumps = || listing.jumps_to(listing.sampled);
    let previous: Vec<_> = match jumps().find(is_loop) {
        Some(_) => jumps().filter(is_loop).collect(),
        None => listing.falls_into(listing.sampled).into_iter().chain(jumps()).collect(),
    };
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
    if is_fence(instruction) {
        // It waits for the store before it, as after a Java volatile write.
        let stores = |it: &Instruction| {
            it.memory_base() != Register::RSP
                && memory_access(it).is_some_and(|access| access != OpAccess::Read)
        };
        return earlier.find(|(_, it)| stores(it)).map(|(index, _)| index);
    }
    if instruction.flow_control() == FlowControl::ConditionalBranch {
        // CPUs fuse a comparison with its branch.
        let (index, compare) = earlier.next()?;
        let fuses = matches!(compare.mnemonic(), Mnemonic::Cmp | Mnemonic::Test);
        return memory_access(compare).filter(|_| fuses).map(|_| index);
    }
    memory_access(instruction).map(|_| last)
}

fn is_fence(instruction: &Instruction) -> bool {
    let changes_nothing = matches!(instruction.mnemonic(), Mnemonic::Add | Mnemonic::Or)
        && instruction.op1_kind() != OpKind::Register
        && instruction.try_immediate(1).is_ok_and(|value| value == 0);
    instruction.mnemonic() == Mnemonic::Mfence || instruction.has_lock_prefix() && changes_nothing
}

#[cfg(test)]
mod tests;
