//! Works out the data address of a timer sample or a watchpoint hit, from its registers.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::helpers::bpf_get_prandom_u32;
use bytemuck::bytes_of_mut;
use c2c_ebpf::layout::{Processor, RowKey};
use c2c_ebpf::recipe::{
    Arrival, CHUNK, Exit, Helper, KEYED_CHUNKS, LastCall, Locking, Recipe, Resolution,
    ReturnAddress, Slot, UnknownCode, Values,
};

use crate::maps::{RECIPES, Scratch, UNKNOWN, config};
use crate::memory::{is_kernel, read_bytes, read_value};
use crate::task::Task;

/// Of a call that leaves its return address in a register.
const CALL_BYTES: u64 = 4;

/// Sets the key's operand, address and returns from the registers in `scratch`. Returns the
/// recipe, if that has steps.
#[inline(always)]
pub fn resolve(
    scratch: &mut Scratch,
    key: &mut RowKey,
    arrival: Arrival,
) -> Option<&'static Recipe> {
    let Scratch { code, values, .. } = scratch;
    key.operand.resolution = Resolution::UNDECODABLE;
    if values.get(config!(cpu.mode)) as u32 & config!(cpu.mode_mask) == config!(cpu.narrow_mode) {
        return None;
    }
    let mut recipe = look_up(code, key, values, arrival)?;
    if has_link() {
        if let Some(arrival) = leave_helper(key, values, recipe, arrival) {
            recipe = look_up(code, key, values, arrival)?;
        }
        recipe = choose(code, recipe)?;
    }
    key.operand = recipe.operand;
    if recipe.length == 0 {
        return None;
    }
    // A function's return address stays in the link register, and is no sign of a jump.
    let registers = if has_link() { config!(cpu.link).0 } else { config!(cpu.pointers) };
    if let Some(resolution) = recipe.entry.resolution(key.ip, values, registers, read_value) {
        key.operand.resolution = resolution;
        return None;
    }
    values.set(Slot::THREAD, Task::current().thread_pointer());
    match recipe.address(values, |address, bytes| read_value(untagged(address), bytes)) {
        Some(address) => key.address = untagged(address),
        None => key.operand.resolution = Resolution::UNRESOLVED,
    }
    if has_link() {
        key.ip = key.ip.wrapping_add_signed(recipe.returned_from.into());
        values.set(Slot::IP, key.ip);
    }
    if key.operand.resolution != Resolution::UNRESOLVED && !is_kernel(key.ip) {
        find_returns(code, key, values, recipe.exit);
    }
    Some(recipe)
}

/// The recipe for the key's instruction pointer. Without one, the key says why.
#[inline(always)]
fn look_up(
    code: &mut UnknownCode,
    key: &mut RowKey,
    values: &Values,
    arrival: Arrival,
) -> Option<&'static Recipe> {
    key.operand.resolution = Resolution::UNRESOLVED;
    read_code(code, key.ip, arrival).then_some(())?;
    if has_link() {
        read_last_call(code, key.ip, values.get(config!(cpu.link)));
    }
    let recipe = recipe_for(code, key.ip);
    if recipe.is_none() {
        (key.operand.resolution, key.address) = (Resolution::EARLY, code.key());
    }
    recipe
}

/// Moves a sample out of a helper to its call. A helper that was jumped to has none of its own.
#[inline(always)]
fn leave_helper(
    key: &mut RowKey,
    values: &mut Values,
    recipe: &Recipe,
    arrival: Arrival,
) -> Option<Arrival> {
    let link = Some(values.get(config!(cpu.link))).filter(|_| recipe.helper != Helper::OUTSIDE)?;
    let call = link.wrapping_sub(CALL_BYTES);
    (key.ip.wrapping_sub(callee_of(call)?) < Helper::MAX_BYTES).then_some(())?;
    let is_trap = arrival == Arrival::Trap;
    key.ip = if is_trap || recipe.helper == Helper::BEFORE_ACCESS { call } else { link };
    values.set(Slot::IP, key.ip);
    let is_exclusive = recipe.operand.effects.locking() == Locking::Exclusive;
    Some(if is_trap && is_exclusive { Arrival::ExclusiveTrap } else { arrival })
}

/// Each of the accesses that a late sample may be of has an equal chance.
#[inline(always)]
fn choose(code: &UnknownCode, first: &'static Recipe) -> Option<&'static Recipe> {
    // SAFETY: the helper takes no arguments.
    match unsafe { bpf_get_prandom_u32() }.checked_rem(first.choices.into()) {
        None | Some(0) => Some(first),
        // SAFETY: as in `recipe_for`.
        Some(other) => unsafe { RECIPES.get(code.key().wrapping_add(other.into())) },
    }
}

#[inline(always)]
fn find_returns(
    code: &mut UnknownCode,
    key: &mut RowKey,
    values: &Values,
    exit: Exit,
) -> Option<()> {
    let from_stack = |sp: u64, exit: Exit| {
        (exit.by == ReturnAddress::ON_STACK).then_some(())?;
        Some(read_value(sp.wrapping_add(exit.offset.into()), 8)? & config!(cpu.code_mask))
    };
    let sp = values.get(config!(cpu.sp));
    let first = match exit.by {
        ReturnAddress::IN_LINK => values.get(config!(cpu.link)) & config!(cpu.code_mask),
        _ => from_stack(sp, exit)?,
    };
    key.returns[0] = first;
    read_code(code, first, Arrival::Trap).then_some(())?;
    let caller = recipe_for(code, first)?;
    key.returns[1] = from_stack(sp.wrapping_add(exit.frame_bytes.into()), caller.exit)?;
    Some(())
}

#[inline(always)]
fn read_chunk(code: &mut UnknownCode, ip: u64, index: usize) -> bool {
    let start = ip.wrapping_sub(code.position.into());
    read_bytes(start.wrapping_add((index * CHUNK) as u64), bytes_of_mut(&mut code.chunks[index]))
}

/// Reads the keyed chunks, and returns whether the one at `ip` is there.
#[inline(always)]
fn read_code(code: &mut UnknownCode, ip: u64, arrival: Arrival) -> bool {
    (code.position, code.arrival) = ((2 * CHUNK + ip as usize % CHUNK) as u32, arrival as u32);
    code.call = LastCall::default();
    read_chunk(code, ip, 1);
    read_chunk(code, ip, 3);
    read_chunk(code, ip, 2)
}

#[inline(always)]
fn read_last_call(code: &mut UnknownCode, ip: u64, link: u64) -> Option<()> {
    let call = link.wrapping_sub(CALL_BYTES);
    let position = call.wrapping_sub(ip).wrapping_add(code.position.into());
    KEYED_CHUNKS.contains(&(position as usize / CHUNK)).then_some(())?;
    read_bytes(callee_of(call)?, bytes_of_mut(&mut code.call.callee)).then_some(())?;
    code.call.position = position;
    Some(())
}

/// Where the instruction at an address leads, if it is A64's `bl`.
#[inline(always)]
fn callee_of(call: u64) -> Option<u64> {
    let word = read_value(call, 4).filter(|word| word >> 26 == 0b10_0101)?;
    Some(call.wrapping_add_signed((word << 38).cast_signed() >> 36))
}

/// Asks user space for it, if there is none yet.
#[inline(always)]
fn recipe_for(code: &mut UnknownCode, ip: u64) -> Option<&'static Recipe> {
    let key = code.key();
    // SAFETY: user space never changes a recipe in place, and the memory of a preallocated map
    // stays valid.
    let recipe = unsafe { RECIPES.get(key) };
    if recipe.is_none() && UNKNOWN.get_ptr(key).is_none() {
        for index in [0, 4, 5, 6, 7] {
            read_chunk(code, ip, index);
        }
        // With the map full, a later sample asks again.
        let _ = UNKNOWN.insert(key, code, BPF_NOEXIST.into());
    }
    recipe
}

#[inline(always)]
fn has_link() -> bool {
    config!(cpu.link) != Slot::ZERO
}

#[inline(always)]
fn untagged(address: u64) -> u64 {
    if config!(cpu.has_tags) != 0 { Processor::untagged(address) } else { address }
}
