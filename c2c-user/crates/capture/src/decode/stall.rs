//! Finds the accesses that may have been stalling when the timer fired.

use c2c_isa::{Flow, IrInsn, IrOperand, Operation};
use c2c_model::AccessKind;

use super::listing::{CodeListing, memory_access};
use super::path::CodePath;

/// Where branches meet, no more than this many ways back are followed.
const MAX_CANDIDATES: usize = 8;

/// Returns the path from each access that may have stalled, nearest first.
pub fn candidates(listing: &CodeListing) -> Vec<CodePath> {
    match listing.isa.sampling().skid {
        1 => Vec::from_iter(just_before(listing).map(|way| CodePath::of(listing, &way))),
        skid => within(listing, skid),
    }
}

/// Finds the way from the access that ran just before the sample. An interrupt that waits for the
/// stalling instruction lands on the one that runs next.
fn just_before(listing: &CodeListing) -> Option<Vec<usize>> {
    let sampled = listing.instructions.get(listing.sampled);
    if sampled.is_some_and(|it| matches!(it.operation, Operation::Block { repeats: true, .. })) {
        // It is interrupted part-way, and the time is its own.
        return None;
    }
    previous(listing, listing.sampled).into_iter().find_map(|last| {
        let access = stalled_access(listing, last).filter(|access| listing.is_keyed(*access))?;
        Some((access..=last).collect())
    })
}

/// Finds the path from each access among the last `skid` instructions.
fn within(listing: &CodeListing, skid: usize) -> Vec<CodePath> {
    let (mut paths, mut accesses, mut ways) = (Vec::new(), Vec::new(), vec![Vec::new()]);
    for left in (1..=skid).rev() {
        let mut longer = Vec::new();
        for way in ways.iter().take(MAX_CANDIDATES) {
            let start = way.first().copied().unwrap_or(listing.sampled);
            let from = |earlier: usize| [&[earlier], &way[..]].concat();
            if let Some(callee) = listing.returned_to(start) {
                let last = callee.iter().enumerate().rev().take(left);
                let candidates = last.filter(|(_, it)| is_candidate(listing, it));
                let via = |(at, _)| CodePath::via(listing, &from(start - 1), &callee, at);
                paths.extend(candidates.map(via));
            }
            for earlier in previous(listing, start).into_iter().filter(|it| listing.is_keyed(*it)) {
                let instruction = &listing.instructions[earlier];
                if is_candidate(listing, instruction) && !accesses.contains(&earlier) {
                    accesses.push(earlier);
                    paths.push(CodePath::of(listing, &from(earlier)));
                }
                // A helper has run several instructions before its access.
                longer.extend((!listing.is_outlined(instruction)).then(|| from(earlier)));
            }
        }
        ways = longer;
    }
    paths.truncate(MAX_CANDIDATES);
    paths
}

/// Returns whether an instruction may stall on shared data. Making or leaving a stack frame does
/// not count, just as pushes and pops do not.
fn is_candidate(listing: &CodeListing, instruction: &IrInsn) -> bool {
    let stack_pointer = listing.conventions.stack_pointer;
    (memory_access(instruction).is_some() || may_access(instruction))
        && instruction.advance.is_none_or(|it| it.register != stack_pointer)
}

/// Returns the instructions that are likeliest to have run just before one. The top of a loop was
/// most likely reached from its end, unless the loop only retries an atomic operation.
fn previous(listing: &CodeListing, index: usize) -> Vec<usize> {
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

/// Returns whether an instruction is one that we cannot decode, and that may access memory.
fn may_access(instruction: &IrInsn) -> bool {
    instruction.operation == Operation::Undecodable && instruction.flow == Flow::Next
}

/// Returns the access that kept instruction `last` from finishing.
fn stalled_access(listing: &CodeListing, last: usize) -> Option<usize> {
    let instruction = listing.instructions.get(last)?;
    let mut earlier = (listing.block_start(last)..last).rev();
    if instruction.operation == Operation::Fence {
        // It waits for the store before it, as after a Java volatile write.
        let stack = IrOperand::whole(listing.conventions.stack_pointer);
        let stores = |it: &IrInsn| {
            it.memory.is_some_and(|memory| memory.base != stack)
                && memory_access(it).is_some_and(AccessKind::writes)
        };
        let is_waited_for = |it| stores(it) || may_access(it);
        return earlier.find(|index| is_waited_for(&listing.instructions[*index]));
    }
    if matches!(instruction.flow, Flow::Branch(_)) {
        // CPUs fuse a comparison with its branch.
        let (index, compare) = earlier.next().map(|it| (it, &listing.instructions[it]))?;
        let fuses = compare.operation == Operation::Compare && memory_access(compare).is_some();
        return (fuses || may_access(compare)).then_some(index);
    }
    (memory_access(instruction).is_some() || may_access(instruction)).then_some(last)
}
