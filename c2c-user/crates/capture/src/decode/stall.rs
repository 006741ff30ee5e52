//! Which accesses may have been stalling when the timer fired.

use c2c_isa::{Flow, IrInsn, IrOperand, Operation};
use c2c_model::AccessKind;

use super::listing::{Listing, memory_access};
use super::path::Path;

/// Where branches meet, the ways back to still more are left out.
const MAX_SUSPECTS: usize = 8;

/// The nearest first.
pub fn suspects(listing: &Listing) -> Vec<Path> {
    match listing.sampling.skid {
        1 => Vec::from_iter(just_before(listing).map(|way| Path::of(listing, &way))),
        skid => within(listing, skid),
    }
}

/// An interrupt that waits for the stalling instruction lands on the one that runs next.
fn just_before(listing: &Listing) -> Option<Vec<usize>> {
    let sampled = listing.instructions.get(listing.sampled);
    if sampled.is_some_and(|it| matches!(it.operation, Operation::Block { repeats: true, .. })) {
        // It is interrupted part-way, and the time is its own.
        return None;
    }
    previous(listing, listing.sampled).into_iter().find_map(|last| {
        let access = culprit(listing, last).filter(|access| listing.is_keyed(*access))?;
        Some((access..=last).collect())
    })
}

/// The way from each access among the last few instructions.
fn within(listing: &Listing, skid: usize) -> Vec<Path> {
    let (mut paths, mut accesses, mut ways) = (Vec::new(), Vec::new(), vec![Vec::new()]);
    for left in (1..=skid).rev() {
        let mut longer = Vec::new();
        for way in ways.iter().take(MAX_SUSPECTS) {
            let start = way.first().copied().unwrap_or(listing.sampled);
            let from = |earlier: usize| [&[earlier], &way[..]].concat();
            if let Some(callee) = listing.returned_to(start) {
                let last = callee.iter().enumerate().rev().take(left);
                let suspects = last.filter(|(_, it)| is_suspect(listing, it));
                paths.extend(
                    suspects.map(|(at, _)| Path::through(listing, &from(start - 1), &callee, at)),
                );
            }
            for earlier in previous(listing, start).into_iter().filter(|it| listing.is_keyed(*it)) {
                let instruction = &listing.instructions[earlier];
                if is_suspect(listing, instruction) && !accesses.contains(&earlier) {
                    accesses.push(earlier);
                    paths.push(Path::of(listing, &from(earlier)));
                }
                // A helper has run several instructions before its access.
                longer.extend((!listing.is_outlined(instruction)).then(|| from(earlier)));
            }
        }
        ways = longer;
    }
    paths.truncate(MAX_SUSPECTS);
    paths
}

/// Making a frame and leaving it do not count, as pushes and pops do not.
fn is_suspect(listing: &Listing, instruction: &IrInsn) -> bool {
    let stack_pointer = listing.conventions.stack_pointer;
    (memory_access(instruction).is_some() || may_access(instruction))
        && instruction.advance.is_none_or(|it| it.register != stack_pointer)
}

/// The instructions that are likeliest to have run just before one. The top of a loop was most
/// likely reached round it, unless the loop only retries an atomic operation.
fn previous(listing: &Listing, index: usize) -> Vec<usize> {
    let may_fail =
        |it: &IrInsn| matches!(it.operation, Operation::CompareAndSwap | Operation::StoreExclusive);
    let is_loop = |jump: &usize| {
        let body = listing.instructions.get(index..*jump).unwrap_or_default();
        listing.closes_loop(*jump, index) && !body.iter().any(may_fail)
    };
    let mut previous: Vec<_> = listing.jumps_to(index).filter(is_loop).collect();
    if previous.is_empty() {
        previous.extend(listing.falls_into(index).into_iter().chain(listing.jumps_to(index)));
    }
    previous
}

fn may_access(instruction: &IrInsn) -> bool {
    instruction.operation == Operation::Undecodable && instruction.flow == Flow::Next
}

/// The access that kept instruction `last` from finishing.
fn culprit(listing: &Listing, last: usize) -> Option<usize> {
    let instruction = listing.instructions.get(last)?;
    let earlier = (listing.block_start(last)..last)
        .zip(listing.instructions.get(listing.block_start(last)..)?);
    let mut earlier = earlier.collect::<Vec<_>>().into_iter().rev();
    if instruction.operation == Operation::Fence {
        // It waits for the store before it, as after a Java volatile write.
        let stack = IrOperand::whole(listing.conventions.stack_pointer);
        let stores = |it: &IrInsn| {
            it.memory.is_some_and(|memory| memory.base != stack)
                && memory_access(it).is_some_and(AccessKind::writes)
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
