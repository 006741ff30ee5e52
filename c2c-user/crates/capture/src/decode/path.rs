//! Makes a recipe from the instructions that ran between an access and its sample.

use c2c_ebpf::recipe::{Effects, EntryCheck, Locking, OperandInfo, Recipe, Resolution, StopCause};
use c2c_isa::{Atomicity::Plain, IrInsn, Operation, RegisterSet};
use c2c_model::AccessKind;

use super::listing::{CodeListing, memory_access};
use super::steps::StepBuilder;

/// The instructions that ran just before a sample, in order, of which one is a memory access.
pub struct CodePath {
    instructions: Vec<IrInsn>,
    /// The index of the access.
    access: usize,
    /// Whether the access has in fact yet to run, so that it has changed no register.
    is_pending: bool,
    /// The address of the return of the access's function, if that has run since.
    returned_from: Option<u64>,
}

impl CodePath {
    /// Builds a path from `way`, which holds indexes into the listing and starts with the access.
    /// The earlier instructions of the access's basic block are put before it.
    pub fn of(listing: &CodeListing, way: &[usize]) -> Self {
        let before = way.first().map_or(0..0, |access| listing.block_start(*access)..*access);
        let access = before.len();
        let ran = before.chain(way.iter().copied()).filter_map(|it| listing.instructions.get(it));
        // A sample at a helper's call may have been moved there from inside it.
        let entered =
            listing.instructions.get(listing.sampled).filter(|it| listing.is_outlined(it));
        let entered = entered.map(|it| IrInsn { operation: Operation::Other, ..*it });
        let instructions = ran.copied().chain(entered).collect();
        Self { instructions, access, is_pending: false, returned_from: None }
    }

    /// Builds a path through a called function. `way` starts with the call, and `access` is an
    /// index into `callee`.
    pub fn via(listing: &CodeListing, way: &[usize], callee: &[IrInsn], access: usize) -> Self {
        let Self { mut instructions, access: call, .. } = Self::of(listing, way);
        let start = instructions.len().min(call + 1);
        instructions.splice(start..start, callee.iter().copied());
        let returned_from = callee.last().map(|it| it.address);
        Self { instructions, access: start + access, is_pending: false, returned_from }
    }

    /// Builds the path for an access at the sampled address, which has not run yet.
    pub fn about_to_run(listing: &CodeListing) -> Option<Self> {
        let path = Self::of(listing, &[listing.sampled]);
        (path.access < path.instructions.len()).then_some(Self { is_pending: true, ..path })
    }

    /// Makes the recipe for the path's access. Returns `None` if that accesses no memory.
    pub fn recipe(&self, listing: &CodeListing, cause: StopCause) -> Option<Recipe> {
        let instruction = self.instructions.get(self.access)?;
        let is_undecodable = instruction.operation == Operation::Undecodable;
        let lacking = if is_undecodable { Resolution::UNDECODABLE } else { Resolution::UNRESOLVED };
        let Some((kind, memory)) = memory_access(instruction).zip(instruction.memory) else {
            let operand = OperandInfo { resolution: lacking, ..OperandInfo::default() };
            return is_undecodable.then(|| Recipe { operand, ..Recipe::default() });
        };
        let pending = [IrInsn { writes: RegisterSet::default(), ..*instruction }];
        let replay = |path| StepBuilder::new(listing.conventions, path, listing.position);
        let after = replay(&self.instructions).steps_to_address(self.access);
        // A timer sample of a list walk has only the next node, so a hit has to say which that is.
        let walk = replay(&self.instructions).steps_to_next_node(instruction, self.is_pending);
        let (resolution, steps) = match (after, walk) {
            (None, Some(steps)) => Some((Resolution::CHASE, steps)),
            _ if self.is_pending => {
                replay(&pending).steps_to_address(0).map(|steps| (Resolution::ADDRESS, steps))
            }
            (after, _) => after.map(|steps| (Resolution::ADDRESS, steps)),
        }
        .unwrap_or((lacking, Vec::new()));
        let is_exclusive =
            cause == StopCause::ExclusiveTrap || listing.is_in_exclusive_pair(instruction);
        let effects = match memory.atomicity {
            _ if is_exclusive => Effects::new(true, true, Locking::Exclusive),
            Plain => Effects::new(kind != AccessKind::Store, kind.writes(), Locking::Plain),
            _ => Effects::new(true, true, Locking::Atomic),
        };
        let mut recipe = Recipe { length: steps.len() as u8, ..Recipe::default() };
        recipe.steps.get_mut(..steps.len())?.copy_from_slice(&steps);
        let counts_at =
            self.returned_from.filter(|_| !steps.is_empty()).unwrap_or(listing.position);
        recipe.returned_from = counts_at.wrapping_sub(listing.position) as i32;
        recipe.operand = OperandInfo {
            instruction: instruction.address.wrapping_sub(counts_at) as i16,
            resolution,
            size: memory.bytes.clamp(1, 64) as u8,
            effects,
            straight_bytes: 0,
        };
        // A watchpoint's trap proves that the access took place.
        if cause == StopCause::Interrupt {
            recipe.entry = self.entry_check(listing).unwrap_or_default();
        }
        Some(recipe)
    }

    /// Makes the check for jumps into the path. Returns `None` unless the path runs straight from
    /// its access into the sample.
    fn entry_check(&self, listing: &CodeListing) -> Option<EntryCheck> {
        let way = self.instructions.get(self.access..)?;
        let next = way.iter().skip(1).map(|it| it.address).chain([listing.position]);
        way.iter().map(IrInsn::end).eq(next).then_some(())?;
        let suffices = |start: &usize| {
            StepBuilder::new(listing.conventions, &self.instructions[*start..], listing.position)
                .steps_to_address(self.access - start)
                .is_some()
        };
        let earliest = (0..=self.access).rev().find(suffices).unwrap_or(self.access);
        let distance =
            |at: usize| (listing.position - self.instructions[at].address).try_into().ok();
        let (table, index) = listing.jump_table().unwrap_or_default();
        let (access, earliest) = (distance(self.access)?, distance(earliest)?);
        Some(EntryCheck { table, index, access, earliest, unused: 0 })
    }
}
