//! Works out the data address of a timer sample or a watchpoint hit, from its registers.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::helpers::bpf_get_prandom_u32;
use bytemuck::bytes_of_mut;
use c2c_ebpf::layout::{ArchInfo, RowKey};
use c2c_ebpf::recipe::{
    CHUNK, Epilogue, HelperPhase, KEYED_CHUNKS, LastCall, Locking, Recipe, Resolution,
    ReturnAddress, Slot, StopCause, UnknownCode, Values,
};

use crate::maps::{RECIPES, Scratch, UNKNOWN, config};
use crate::memory::{is_kernel, read_bytes, read_value};
use crate::task::TaskPtr;

/// The length of a call instruction on an architecture with a link register.
const CALL_BYTES: u64 = 4;

/// Sets the key's operand, address and return addresses from the registers in `scratch`. Returns
/// the recipe if its steps were run.
#[inline(always)]
pub fn resolve(
    scratch: &mut Scratch,
    key: &mut RowKey,
    cause: StopCause,
) -> Option<&'static Recipe> {
    let Scratch { code, values, .. } = scratch;
    key.operand.resolution = Resolution::UNDECODABLE;
    if values.get(config!(arch.mode)) as u32 & config!(arch.mode_mask) == config!(arch.narrow_mode)
    {
        return None;
    }
    let mut recipe = look_up(code, key, values, cause)?;
    if has_link() {
        if let Some(cause) = leave_helper(key, values, recipe, cause) {
            recipe = look_up(code, key, values, cause)?;
        }
        recipe = choose(code, recipe)?;
    }
    key.operand = recipe.operand;
    if recipe.length == 0 {
        return None;
    }
    // A function's return address stays in the link register, and is no sign of a jump.
    let registers = if has_link() { config!(arch.link).0 } else { config!(arch.pointers) };
    if let Some(resolution) = recipe.entry.resolution(key.ip, values, registers, read_value) {
        key.operand.resolution = resolution;
        return None;
    }
    values.set(Slot::THREAD, TaskPtr::current().thread_pointer());
    match recipe.address(values, |address, bytes| read_value(untagged(address), bytes)) {
        Some(address) => key.address = untagged(address),
        None => key.operand.resolution = Resolution::UNRESOLVED,
    }
    if has_link() {
        key.ip = key.ip.wrapping_add_signed(recipe.returned_from.into());
        values.set(Slot::IP, key.ip);
    }
    if key.operand.resolution != Resolution::UNRESOLVED && !is_kernel(key.ip) {
        find_returns(code, key, values, recipe.epilogue);
    }
    Some(recipe)
}

/// Finds the recipe for the key's instruction pointer. If there is none, the key records why.
#[inline(always)]
fn look_up(
    code: &mut UnknownCode,
    key: &mut RowKey,
    values: &Values,
    cause: StopCause,
) -> Option<&'static Recipe> {
    key.operand.resolution = Resolution::UNRESOLVED;
    read_code(code, key.ip, cause).then_some(())?;
    if has_link() {
        read_last_call(code, key.ip, values.get(config!(arch.link)));
    }
    let recipe = recipe_for(code, key.ip);
    if recipe.is_none() {
        (key.operand.resolution, key.address) = (Resolution::EARLY, code.key());
    }
    recipe
}

/// Moves a sample in an atomic helper function to the helper's call, and returns the cause to look
/// that up with. Returns `None` outside a helper, or if it was jumped to and not called.
#[inline(always)]
fn leave_helper(
    key: &mut RowKey,
    values: &mut Values,
    recipe: &Recipe,
    cause: StopCause,
) -> Option<StopCause> {
    let link =
        Some(values.get(config!(arch.link))).filter(|_| recipe.helper != HelperPhase::OUTSIDE)?;
    let call = link.wrapping_sub(CALL_BYTES);
    (key.ip.wrapping_sub(callee_of(call)?) < HelperPhase::MAX_BYTES).then_some(())?;
    let is_trap = cause == StopCause::Trap;
    key.ip = if is_trap || recipe.helper == HelperPhase::BEFORE_ACCESS { call } else { link };
    values.set(Slot::IP, key.ip);
    let is_exclusive = recipe.operand.effects.locking() == Locking::Exclusive;
    Some(if is_trap && is_exclusive { StopCause::ExclusiveTrap } else { cause })
}

/// Picks at random among the accesses that a late sample may belong to.
#[inline(always)]
fn choose(code: &UnknownCode, first: &'static Recipe) -> Option<&'static Recipe> {
    // SAFETY: the helper takes no arguments.
    match unsafe { bpf_get_prandom_u32() }.checked_rem(first.choices.into()) {
        None | Some(0) => Some(first),
        // SAFETY: as in `recipe_for`.
        Some(other) => unsafe { RECIPES.get(code.key().wrapping_add(other.into())) },
    }
}

/// Fills in up to two return addresses, where the recipes show that their functions return at once.
#[inline(always)]
fn find_returns(
    code: &mut UnknownCode,
    key: &mut RowKey,
    values: &Values,
    epilogue: Epilogue,
) -> Option<()> {
    let from_stack = |sp: u64, epilogue: Epilogue| {
        (epilogue.by == ReturnAddress::ON_STACK).then_some(())?;
        Some(read_value(sp.wrapping_add(epilogue.offset.into()), 8)? & config!(arch.code_mask))
    };
    let sp = values.get(config!(arch.sp));
    let first = match epilogue.by {
        ReturnAddress::IN_LINK => values.get(config!(arch.link)) & config!(arch.code_mask),
        _ => from_stack(sp, epilogue)?,
    };
    key.returns[0] = first;
    read_code(code, first, StopCause::Trap).then_some(())?;
    let caller = recipe_for(code, first)?;
    key.returns[1] = from_stack(sp.wrapping_add(epilogue.frame_bytes.into()), caller.epilogue)?;
    Some(())
}

#[inline(always)]
fn read_chunk(code: &mut UnknownCode, ip: u64, index: usize) -> bool {
    let start = ip.wrapping_sub(code.position.into());
    read_bytes(start.wrapping_add((index * CHUNK) as u64), bytes_of_mut(&mut code.chunks[index]))
}

/// Reads the keyed chunks, and returns whether the one at `ip` is there.
#[inline(always)]
fn read_code(code: &mut UnknownCode, ip: u64, cause: StopCause) -> bool {
    (code.position, code.cause) = ((2 * CHUNK + ip as usize % CHUNK) as u32, cause as u32);
    code.call = LastCall::default();
    read_chunk(code, ip, 1);
    read_chunk(code, ip, 3);
    read_chunk(code, ip, 2)
}

/// Copies the start of the function that was called last, if its call is in the keyed chunks.
#[inline(always)]
fn read_last_call(code: &mut UnknownCode, ip: u64, link: u64) -> Option<()> {
    let call = link.wrapping_sub(CALL_BYTES);
    let position = call.wrapping_sub(ip).wrapping_add(code.position.into());
    KEYED_CHUNKS.contains(&(position as usize / CHUNK)).then_some(())?;
    read_bytes(callee_of(call)?, bytes_of_mut(&mut code.call.callee)).then_some(())?;
    code.call.position = position;
    Some(())
}

/// Returns the target of the instruction at `call`, if that is A64's `bl`.
#[inline(always)]
fn callee_of(call: u64) -> Option<u64> {
    let word = read_value(call, 4).filter(|word| word >> 26 == 0b10_0101)?;
    Some(call.wrapping_add_signed((word << 38).cast_signed() >> 36))
}

/// Returns the recipe for some code, or asks user space to make one.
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
    config!(arch.link) != Slot::ZERO
}

#[inline(always)]
fn untagged(address: u64) -> u64 {
    if config!(arch.has_tags) != 0 { ArchInfo::untagged(address) } else { address }
}
