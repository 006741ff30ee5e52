//! Records timer samples and watchpoint hits.

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use c2c_ebpf::layout::{CpuState, RECENT_SAMPLES, RecentEntry, RowKey, WatchHit};
use c2c_ebpf::parallel::LastSample;
use c2c_ebpf::recipe::{Resolution, StopCause};

use crate::copies::copy_stack;
use crate::maps::{CPUS, HITS, PARTNERS, PERIOD, PerCpu};
use crate::resolve::resolve;
use crate::rows::count;
use crate::task::TaskPtr;

/// Adds a timer sample to its row, and to its CPU's latest samples.
#[inline(always)]
pub fn record(
    local: &mut PerCpu,
    key: &mut RowKey,
    time: u64,
    find_callers: impl FnOnce(&mut PerCpu, &mut RowKey),
) {
    resolve(local.scratch, key, StopCause::Interrupt);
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
    let executable = TaskPtr::current().executable();
    state.last_sample = LastSample { time, executable, tid: key.tid, cpu: local.cpu };
    if !count(key, time, runs_in_parallel(&state.last_sample).unwrap_or(false).into(), 0) {
        state.lost_timer += 1;
    }
}

/// Appends a hit on the watched `word` to the ring of hits.
#[inline(always)]
pub fn record_hit(local: &mut PerCpu, key: &mut RowKey, time: u64, word: u64, wants_stack: bool) {
    let recipe = resolve(local.scratch, key, StopCause::Trap);
    let value = recipe.map_or(0, |recipe| recipe.value.of(&local.scratch.values));
    if wants_stack {
        copy_stack(local, key, time);
    }
    // The ring holds more than the hit limits of a window allow.
    let _ = HITS.output(WatchHit { time, word, value, key: *key }, BPF_RB_NO_WAKEUP.into());
}

/// Counts the ticks that the kernel has skipped since this CPU's last, if the same thread has run
/// there all along. It skips them when it throttles the timer, and when one takes too long.
#[inline(always)]
pub fn count_missed_ticks(state: &mut CpuState, tid: u32, time: u64) -> Option<()> {
    let stretch = u64::from(tid) << 32 | u64::from(TaskPtr::current().switches());
    let gap = time.saturating_sub(core::mem::replace(&mut state.tick_time, time));
    if core::mem::replace(&mut state.tick_stretch, stretch) == stretch {
        let period = *PERIOD.get(0)?;
        state.missed_ticks += (gap + period / 4).checked_div(period)?.saturating_sub(1);
    }
    Some(())
}

#[inline(always)]
fn runs_in_parallel(last_sample: &LastSample) -> Option<bool> {
    // SAFETY: array values live as long as the map. Another CPU may write the pair meanwhile, and
    // any number in it is only a hint.
    let pair = unsafe { &mut *PARTNERS.get_ptr_mut(last_sample.pair_index())? };
    Some(last_sample.is_parallel(pair, *PERIOD.get(0)?, |cpu| Some(CPUS.get(cpu)?.last_sample)))
}
