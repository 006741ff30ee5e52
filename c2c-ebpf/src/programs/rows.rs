//! Adds a sample of any source to its row, and collects its callers.

use core::ffi::c_void;

use aya_ebpf::bindings::{BPF_F_USER_STACK, BPF_NOEXIST};
use aya_ebpf::helpers::bpf_get_stack;
use c2c_ebpf::layout::{CallChain, RETURNS, RowKey, RowValue};
use c2c_ebpf::recipe::hash;

use crate::maps::{ROWS, STACKS, config};
use crate::memory::is_kernel;

/// Adds a sample to its row. Returns false if the sample is lost because the map is full.
#[inline(always)]
pub fn count(key: &RowKey, time: u64, weight: u64, physical: u64) -> bool {
    let Some(rows) = ROWS.get(0) else { return false };
    let Some(row) = rows.get_ptr_mut(key) else {
        let row = RowValue { count: 1, weight, first: time, last: time, physical };
        return rows.insert(key, row, BPF_NOEXIST.into()).is_ok();
    };
    // SAFETY: the key holds the CPU, so nobody else writes this row, and user space deletes it
    // only once the map is swapped out.
    let row = unsafe { &mut *row };
    row.count += 1;
    row.weight += weight;
    row.last = time;
    if physical != 0 {
        row.physical = physical;
    }
    true
}

/// Returns whether the run samples the mode, kernel or user, that `ip` belongs to.
#[inline(always)]
pub fn mode_is_wanted(ip: u64) -> bool {
    0 == if is_kernel(ip) { config!(skip_kernel) } else { config!(skip_user) }
}

/// Stores the call stack and returns its key.
#[inline(always)]
pub fn store_stack(context: *mut c_void, frames: &mut CallChain) -> u64 {
    let walk = |into: &mut [u64], flags: u32| {
        let bytes = size_of_val(into) as u32;
        // SAFETY: the helper writes `bytes` bytes at most, and zeroes what it does not use.
        unsafe { bpf_get_stack(context, into.as_mut_ptr().cast(), bytes, flags.into()) };
    };
    walk(&mut frames.kernel, 0);
    walk(&mut frames.user, BPF_F_USER_STACK);
    let key = hash(hash(0, &frames.kernel), &frames.user) | 1;
    if STACKS.get_ptr(key).is_none() {
        // With the map full the sample still counts, without its callers.
        let _ = STACKS.insert(key, frames, BPF_NOEXIST.into());
    }
    key
}

/// Returns the innermost return addresses of a kernel sample. The kernel can unwind its own stack
/// with or without frame pointers.
#[inline(always)]
pub fn kernel_returns(context: *mut c_void) -> [u64; RETURNS] {
    let mut frames = [0; RETURNS + 1];
    // SAFETY: the helper writes no more bytes than it is told.
    unsafe { bpf_get_stack(context, frames.as_mut_ptr().cast(), size_of_val(&frames) as u32, 0) };
    let [_sampled, returns @ ..] = frames;
    returns
}
