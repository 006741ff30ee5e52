//! Timer samples and watchpoint hits, whose data address has to be worked out from registers.

use aya_ebpf::bindings::{BPF_NOEXIST, BPF_RB_NO_WAKEUP};
use bytemuck::bytes_of_mut;
use c2c_ebpf::layout::{CpuState, RECENT_SAMPLES, RecentEntry, RowKey, WatchHit};
use c2c_ebpf::recipe::{Arrival, CHUNK, Recipe, Resolution, Slot, UnknownCode};

use crate::maps::{CPUS, HITS, Local, RECIPES, Scratch, UNKNOWN, config};
use crate::memory::{is_kernel, read_bytes};
use crate::rows::count;
use crate::task::Task;

#[inline(always)]
pub fn record(
    local: &mut Local,
    key: &mut RowKey,
    time: u64,
    stack: impl FnOnce(&mut Local) -> u64,
) {
    resolve(local.scratch, key, Arrival::Interrupt);
    let mut address = 0;
    match key.operand.resolution {
        Resolution::ADDRESS | Resolution::CHASE => {
            address = key.address;
            key.stack = stack(local);
        }
        Resolution::EARLY => {}
        _ => (key.ip, key.operand.instruction, key.operand.size) = (0, 0, 0),
    }
    let loaded = (key.operand.resolution == Resolution::CHASE).into();
    let size = key.operand.size.into();
    let state = &mut *local.state;
    let instruction = key.ip.wrapping_add(key.operand.instruction as u64);
    state.recent[state.next as usize % RECENT_SAMPLES] =
        RecentEntry { time, address, loaded, size, instruction, pid: key.pid, tid: key.tid };
    state.next += 1;
    (state.time, state.tid, state.executable) = (time, key.tid, Task::current().executable());
    if !count(key, time, runs_in_parallel(state).into(), 0) {
        state.lost_timer += 1;
    }
}

#[inline(always)]
pub fn record_hit(local: &mut Local, key: &mut RowKey, time: u64, word: u64) {
    resolve(local.scratch, key, Arrival::Trap);
    // The ring holds more than the hit limits of a window allow.
    let _ = HITS.output(WatchHit { time, word, key: *key }, BPF_RB_NO_WAKEUP.into());
}

/// Whether another CPU's last tick found another thread of the same executable. It asks the CPU
/// that said yes before, then a few more, so the cost does not grow with the machine.
#[inline(always)]
fn runs_in_parallel(state: &mut CpuState) -> bool {
    let period = config!(timer_period_ns);
    for _ in 0..8 {
        if let Some(other) = CPUS.get(state.partner)
            && other.tid != state.tid
            && other.executable == state.executable
            && other.time + period + period / 8 > state.time
        {
            return true;
        }
        state.partner = (state.partner + 1).checked_rem(config!(cpus)).unwrap_or(0);
    }
    false
}

/// Sets the key's operand, address and returns from the registers in `scratch`.
#[inline(always)]
fn resolve(scratch: &mut Scratch, key: &mut RowKey, arrival: Arrival) {
    const USER_32_BIT: u64 = 0x23;
    let Scratch { code, values, .. } = scratch;
    key.operand.resolution = Resolution::UNRESOLVED;
    if values.get(Slot::CS) & 0xffff == USER_32_BIT || !read_code(code, key.ip, arrival) {
        return;
    }
    let Some(recipe) = recipe_for(code, key.ip) else {
        (key.operand.resolution, key.address) = (Resolution::EARLY, code.key());
        return;
    };
    key.operand = recipe.operand;
    if recipe.length == 0 {
        return;
    }
    values.set(Slot::FS_BASE, Task::current().fs_base());
    match recipe.address(values, read_value) {
        Some(address) => key.address = address,
        None => key.operand.resolution = Resolution::UNRESOLVED,
    }
    if key.operand.resolution != Resolution::UNRESOLVED && !is_kernel(key.ip) {
        find_returns(code, key, values.get(Slot::SP), recipe);
    }
}

#[inline(always)]
fn find_returns(code: &mut UnknownCode, key: &mut RowKey, sp: u64, recipe: &Recipe) -> Option<()> {
    let leave = |sp: u64, recipe: &Recipe| {
        let sp = sp.wrapping_add(Some(recipe.frame_bytes).filter(|bytes| *bytes != 0)?.into());
        let address = read_value(sp.wrapping_sub(8), 8)?;
        Some((sp, address, i32::try_from(address.wrapping_sub(key.ip) as i64).ok()?))
    };
    let (sp, address, first) = leave(sp, recipe)?;
    let caller =
        read_code(code, address, Arrival::Trap).then(|| recipe_for(code, address)).flatten();
    key.returns =
        [first, caller.and_then(|caller| leave(sp, caller)).map_or(0, |(.., second)| second)];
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
    read_chunk(code, ip, 1);
    read_chunk(code, ip, 3);
    read_chunk(code, ip, 2)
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
fn read_value(address: u64, bytes: u8) -> Option<u64> {
    let mut value = [0; 8];
    let length = usize::from(bytes.wrapping_sub(1) & 7) + 1;
    read_bytes(address, &mut value[..length]).then_some(u64::from_le_bytes(value))
}
