//! Counts the samples of Intel PEBS and AMD IBS.

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::helpers::bpf_ktime_get_ns;
use c2c_ebpf::class::{Class, Op};
use c2c_ebpf::layout::{KernelOffsets, RowKey};
use c2c_ebpf::recipe::{Resolution, hash};

use crate::maps::{ADMITTED, PerCpu, SEEN_PAIRS, config, volatile};
use crate::memory::field;
use crate::rows::count;

/// What the hardware reports about one memory access. A field that it left out is zero.
pub struct PmuSample {
    pub address: u64,
    pub source: u64,
    pub cycles: u64,
    pub physical: u64,
}

impl PmuSample {
    /// Reads the kernel's `perf_sample_data` at `data`. Fields that the driver left out hold
    /// garbage, so only those that its flags list are read.
    #[inline(always)]
    pub fn read(data: u64) -> Self {
        let flags: u64 = match config!(kernel.sample_flags) {
            KernelOffsets::ABSENT => !(1 << 19),
            offset => field(data, offset),
        };
        let valid = |bits: u64, offset| if flags & bits != 0 { field(data, offset) } else { 0u64 };
        Self {
            address: valid(1 << 3, config!(kernel.sample_address)),
            source: valid(1 << 15, config!(kernel.sample_source)),
            cycles: valid(1 << 14 | 1 << 24, config!(kernel.sample_weight)) & 0xffff_ffff,
            physical: valid(1 << 19, config!(kernel.sample_physical)),
        }
    }
}

/// Counts a sample: in a row for its address if its line is admitted, or else only by its class.
#[inline(always)]
pub fn record(
    local: &mut PerCpu,
    key: &mut RowKey,
    sample: &PmuSample,
    op: Op,
    find_callers: impl FnOnce(&mut PerCpu, &mut RowKey),
) {
    key.class = Class::of(sample.source, op);
    if sample.address != 0 && key.class.op() != Op::Other && admit(local, sample.address, key.class)
    {
        key.address = sample.address;
        key.operand.resolution = Resolution::ADMITTED;
        find_callers(local, key);
    } else {
        // Such samples are only totalled, in a few rows for each CPU.
        let unresolved = sample.address == 0 && key.class.op() != Op::Other;
        key.operand.resolution =
            if unresolved { Resolution::NO_ADDRESS } else { Resolution::NOT_ADMITTED };
        (key.ip, key.pid, key.tid, key.generation) = (0, 0, 0, 0);
    }
    // SAFETY: the helper takes no arguments.
    let time = unsafe { bpf_ktime_get_ns() };
    if !count(key, time, sample.cycles, sample.physical) {
        local.state.lost_hardware += 1;
    }
}

/// Returns whether a sample gets a row of its own. Most sampled lines are touched only once, so a
/// pair of lines is admitted at its first transfer between cores, or its second sample on one CPU.
#[inline(always)]
fn admit(local: &mut PerCpu, address: u64, class: Class) -> bool {
    let pair = address | config!(pair_mask);
    if ADMITTED.get_ptr(pair).is_some() {
        return true;
    }
    // Left alone, the compiler ends with an XOR, after which Linux 6.1 no longer knows the bounds.
    let slot = volatile(&(hash(0, &[pair]) >> 32)) as usize % SEEN_PAIRS;
    let seen = &mut local.scratch.seen_pairs[slot];
    if core::mem::replace(seen, pair) != pair && !class.proves_sharing() {
        return false;
    }
    if ADMITTED.insert(pair, 0, BPF_ANY.into()).is_err() {
        local.state.refused_pairs += 1;
    }
    true
}
