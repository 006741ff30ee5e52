//! Timer samples and watchpoint hits, whose data address has to be worked out from registers.

use aya_ebpf::bindings::{BPF_NOEXIST, BPF_RB_NO_WAKEUP};
use bytemuck::bytes_of_mut;
use c2c_ebpf::layout::{CpuState, LATEST_SAMPLES, LatestSample, RowKey, WatchHit};
use c2c_ebpf::recipe::{Arrival, CHUNK, Outcome, Slot};

use crate::maps::{CPUS, HITS, Local, RECIPES, Scratch, UNKNOWN, config};
use crate::memory::read_bytes;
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
    match key.operand.outcome {
        Outcome::ADDRESS | Outcome::CHASE => {
            address = key.address;
            key.stack = stack(local);
        }
        Outcome::EARLY => {}
        _ => (key.ip, key.operand.instruction, key.operand.size) = (0, 0, 0),
    }
    let state = &mut *local.state;
    let instruction = key.ip.wrapping_add(key.operand.instruction as u64);
    state.latest[state.next as usize % LATEST_SAMPLES] =
        LatestSample { time, address, instruction, pid: key.pid, tid: key.tid };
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

/// Sets the key's operand and address from the registers in `scratch`.
#[inline(always)]
fn resolve(scratch: &mut Scratch, key: &mut RowKey, arrival: Arrival) {
    const USER_32_BIT: u64 = 0x23;
    let Scratch { code, values, .. } = scratch;
    let chunk = CHUNK as u64;
    let start = (key.ip & !(chunk - 1)).wrapping_sub(2 * chunk);
    let read_chunk =
        |index: u64, into| read_bytes(start.wrapping_add(index * chunk), bytes_of_mut(into));

    key.operand.outcome = Outcome::UNRESOLVED;
    let [_, before, here, after, _] = &mut code.chunks;
    read_chunk(1, before);
    read_chunk(3, after);
    if !read_chunk(2, here) || values.get(Slot::CS) & 0xffff == USER_32_BIT {
        return;
    }
    code.position = key.ip.wrapping_sub(start) as u32;
    code.arrival = arrival as u32;
    let recipe_key = code.key();

    // SAFETY: user space never changes a recipe in place, and the memory of a preallocated map
    // stays valid.
    let Some(recipe) = (unsafe { RECIPES.get(recipe_key) }) else {
        (key.operand.outcome, key.address) = (Outcome::EARLY, recipe_key);
        if UNKNOWN.get_ptr(recipe_key).is_none() {
            for index in [0, 4] {
                read_bytes(
                    start.wrapping_add(index as u64 * chunk),
                    bytes_of_mut(&mut code.chunks[index]),
                );
            }
            // With the map full, a later sample asks again.
            let _ = UNKNOWN.insert(recipe_key, &*code, BPF_NOEXIST.into());
        }
        return;
    };
    key.operand = recipe.operand;
    values.set(Slot::FS_BASE, Task::current().fs_base());
    match recipe.address(values, read_value) {
        Some(address) => key.address = address,
        None => key.operand.outcome = Outcome::UNRESOLVED,
    }
}

#[inline(always)]
fn read_value(address: u64, bytes: u8) -> Option<u64> {
    let mut value = [0; 8];
    let length = usize::from(bytes.wrapping_sub(1) & 7) + 1;
    read_bytes(address, &mut value[..length]).then_some(u64::from_le_bytes(value))
}
