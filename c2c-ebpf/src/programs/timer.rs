//! Timer samples and watchpoint hits, whose data address has to be worked out from registers.

use aya_ebpf::bindings::{BPF_NOEXIST, BPF_RB_NO_WAKEUP};
use bytemuck::bytes_of_mut;
use c2c_ebpf::layout::{CpuState, RECENT_SAMPLES, RecentEntry, RowKey, WatchHit};
use c2c_ebpf::parallel::Presence;
use c2c_ebpf::recipe::{Arrival, CHUNK, Recipe, Resolution, Slot, UnknownCode};

use crate::maps::{CPUS, HITS, Local, PARTNERS, PERIOD, RECIPES, Scratch, UNKNOWN};
use crate::memory::{is_kernel, read_bytes};
use crate::rows::count;
use crate::task::Task;

#[inline(always)]
pub fn record(
    local: &mut Local,
    key: &mut RowKey,
    time: u64,
    find_callers: impl FnOnce(&mut Local, &mut RowKey),
) {
    resolve(local.scratch, key, Arrival::Interrupt);
    let mut address = 0;
    match key.operand.resolution {
        Resolution::ADDRESS | Resolution::CHASE => {
            address = key.address;
            find_callers(local, key);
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
    let executable = Task::current().executable();
    state.presence = Presence { time, executable, tid: key.tid, cpu: local.cpu };
    if !count(key, time, runs_in_parallel(&state.presence).unwrap_or(false).into(), 0) {
        state.lost_timer += 1;
    }
}

#[inline(always)]
pub fn record_hit(local: &mut Local, key: &mut RowKey, time: u64, word: u64) {
    let recipe = resolve(local.scratch, key, Arrival::Trap);
    let value = recipe.map_or(0, |recipe| recipe.value.of(&local.scratch.values));
    // The ring holds more than the hit limits of a window allow.
    let _ = HITS.output(WatchHit { time, word, value, key: *key }, BPF_RB_NO_WAKEUP.into());
}

/// Counts the ticks that the kernel has skipped since this CPU's last, if the same thread has run
/// there all along. It skips them when it throttles the timer, and when one takes too long.
#[inline(always)]
pub fn count_missed_ticks(state: &mut CpuState, tid: u32, time: u64) -> Option<()> {
    let stretch = u64::from(tid) << 32 | u64::from(Task::current().switches());
    let gap = time.saturating_sub(core::mem::replace(&mut state.tick_time, time));
    if core::mem::replace(&mut state.tick_stretch, stretch) == stretch {
        let period = *PERIOD.get(0)?;
        state.missed_ticks += (gap + period / 4).checked_div(period)?.saturating_sub(1);
    }
    Some(())
}

#[inline(always)]
fn runs_in_parallel(presence: &Presence) -> Option<bool> {
    // SAFETY: array values live as long as the map. Another CPU may write the board meanwhile, and
    // any number in it is only a hint.
    let board = unsafe { &mut *PARTNERS.get_ptr_mut(presence.board())? };
    Some(presence.is_parallel(board, *PERIOD.get(0)?, |cpu| Some(CPUS.get(cpu)?.presence)))
}

/// Sets the key's operand, address and returns from the registers in `scratch`. Returns the
/// recipe, if that has steps.
#[inline(always)]
fn resolve(scratch: &mut Scratch, key: &mut RowKey, arrival: Arrival) -> Option<&'static Recipe> {
    const USER_32_BIT: u64 = 0x23;
    let Scratch { code, values, .. } = scratch;
    key.operand.resolution = Resolution::UNDECODABLE;
    if values.get(Slot::CS) & 0xffff == USER_32_BIT {
        return None;
    }
    key.operand.resolution = Resolution::UNRESOLVED;
    if !read_code(code, key.ip, arrival) {
        return None;
    }
    let Some(recipe) = recipe_for(code, key.ip) else {
        (key.operand.resolution, key.address) = (Resolution::EARLY, code.key());
        return None;
    };
    key.operand = recipe.operand;
    if recipe.length == 0 {
        return None;
    }
    values.set(Slot::FS_BASE, Task::current().fs_base());
    match recipe.address(values, read_value) {
        Some(address) => key.address = address,
        None => key.operand.resolution = Resolution::UNRESOLVED,
    }
    if key.operand.resolution != Resolution::UNRESOLVED && !is_kernel(key.ip) {
        find_returns(code, key, values.get(Slot::SP), recipe);
    }
    Some(recipe)
}

#[inline(always)]
fn find_returns(code: &mut UnknownCode, key: &mut RowKey, sp: u64, recipe: &Recipe) -> Option<()> {
    let leave = |sp: u64, recipe: &Recipe| {
        let sp = sp.wrapping_add(Some(recipe.frame_bytes).filter(|bytes| *bytes != 0)?.into());
        Some((sp, read_value(sp.wrapping_sub(8), 8)?))
    };
    let (sp, first) = leave(sp, recipe)?;
    let caller = read_code(code, first, Arrival::Trap).then(|| recipe_for(code, first)).flatten();
    key.returns[0] = first;
    key.returns[1] = caller.and_then(|caller| leave(sp, caller)).map_or(0, |(_, second)| second);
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
