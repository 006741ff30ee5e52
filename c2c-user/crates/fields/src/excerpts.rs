//! Copies the code that is needed beside a debug file, to name a line later or on another machine.

use c2c_isa::Flow;
use c2c_model::{Address, FunctionCode};
use c2c_symbols::BinaryRef;

use crate::flow::Dataflows;

const MAX_EXCERPT_BYTES: u64 = 32 << 10;

/// Copies the function at an address and those that it jumps to, such as its cold part. The helpers
/// of its outlined atomic operations are copied too.
pub fn around(binary: BinaryRef, address: u64, flows: &mut Dataflows) -> Vec<FunctionCode> {
    let Some((own, jumps)) = excerpt(binary, address, flows) else { return Vec::new() };
    let parts = jumps.into_iter().filter_map(|target| Some(excerpt(binary, target, flows)?.0));
    [own].into_iter().chain(parts).collect()
}

/// Copies one function, and returns it with the targets of the jumps that leave it.
fn excerpt(binary: BinaryRef, at: u64, flows: &mut Dataflows) -> Option<(FunctionCode, Vec<u64>)> {
    let extent = binary.extent_at(at).filter(|it| it.end - it.start <= MAX_EXCERPT_BYTES)?;
    let code = binary.code_at(extent.start)?.get(..(extent.end - extent.start) as usize)?;
    let flow = flows.untyped(binary, extent.clone())?;
    let operands = flow.instructions.iter().filter_map(|it| flow.operands.get(&it.address));
    let slots = operands.filter_map(|it| Some(it.address?.exact()?.cast_unsigned()));
    let table = slots.filter_map(|slot| Some((Address(slot), Address(binary.table_entry(slot)?))));
    let (plt, stubs) = binary.elf.placed_section(".plt");
    // An exception handler is reached from no other code and may jump out too, so all of the
    // function is decoded.
    let lifted = binary.elf.architecture()?.lift(code, extent.start);
    let jumps = lifted.filter_map(|instruction| match instruction.flow {
        Flow::Jump(Some(target)) | Flow::Branch(target) => Some(target),
        Flow::Call(helper) if binary.inlined(instruction) != instruction => helper,
        _ => None,
    });
    let leaves =
        |target: &u64| !extent.contains(target) && target.wrapping_sub(plt) >= stubs.len() as u64;
    let excerpt =
        FunctionCode { address: Address(extent.start), code: code.into(), table: table.collect() };
    Some((excerpt, jumps.filter(leaves).collect()))
}
