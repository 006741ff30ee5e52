//! The maps. User space sizes those that depend on the number of CPUs.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::btf_maps::{Array, ArrayOfMaps, CgroupArray, HashMap, PerCpuArray, RingBuf};
use aya_ebpf::helpers::bpf_get_smp_processor_id;
use aya_ebpf::macros::btf_map;
use c2c_ebpf::copy::{CopyHeader, OpenWindow};
use c2c_ebpf::layout::{BpfConfig, CallChain, CpuState, RowKey, RowValue, WatchHit};
use c2c_ebpf::parallel::{CPU_PAIRS, CpuPair};
use c2c_ebpf::recipe::{Recipe, UnknownCode, Values};

#[unsafe(no_mangle)]
static CONFIG: BpfConfig = {
    // SAFETY: `BpfConfig` is plain numbers, for which zero is valid.
    unsafe { core::mem::zeroed() }
};

/// Reads a setting that the loader patched in, which the compiler must not take for zero.
macro_rules! config {
    ($($field:tt)+) => {
        $crate::maps::volatile(&$crate::maps::settings().$($field)+)
    };
}
pub(crate) use config;

#[inline(always)]
pub fn settings() -> &'static BpfConfig {
    &CONFIG
}

/// Reads a value in a way that the compiler cannot optimise away.
#[inline(always)]
pub fn volatile<T: Copy>(value: &T) -> T {
    // SAFETY: a reference is valid to read.
    unsafe { core::ptr::read_volatile(value) }
}

/// Holds the row map that is being filled. Replacing that makes the kernel wait for the programs
/// that still use the old one.
#[btf_map]
pub static ROWS: ArrayOfMaps<HashMap<RowKey, RowValue, 1>, 1> = ArrayOfMaps::new();

/// This map and the next take turns in `ROWS`. They are declared here because Linux 6.1 accepts an
/// inner map only if it has BTF, as the template does.
#[btf_map]
static ROWS_A: HashMap<RowKey, RowValue, 1> = HashMap::new();
#[btf_map]
static ROWS_B: HashMap<RowKey, RowValue, 1> = HashMap::new();

/// The target's process ids. Each value is a [`c2c_ebpf::layout::Membership`].
#[btf_map]
pub static TARGETS: HashMap<u32, u8, 32768> = HashMap::new();

/// The last signal that killed a process which the user attached to, or zero.
#[btf_map]
pub static FATAL_SIGNAL: Array<u32, 1> = Array::new();

#[btf_map]
pub static CGROUP: CgroupArray<1> = CgroupArray::new();

#[btf_map]
pub static RECIPES: HashMap<u64, Recipe, 1> = HashMap::new();

/// The code for which user space has been asked to make a recipe.
#[btf_map]
pub static UNKNOWN: HashMap<u64, UnknownCode, 1> = HashMap::new();

/// Call chains, keyed by a hash of their frames. The kernel's own stack map would drop a chain
/// whose bucket is taken.
#[btf_map]
pub static STACKS: HashMap<u64, CallChain, 1> = HashMap::new();

/// The aligned pairs of lines whose hardware samples get rows.
#[btf_map]
pub static ADMITTED: HashMap<u64, u8, 1> = HashMap::new();

#[btf_map]
pub static HITS: RingBuf<WatchHit, { 2 << 20 }> = RingBuf::new();

/// Copies of stacks and heaps. User space sets its size, and a sample whose copy does not fit is
/// counted without it.
#[btf_map]
pub static COPIES: RingBuf<CopyHeader, 4096> = RingBuf::new();

#[btf_map]
pub static WINDOW: Array<OpenWindow, 1> = Array::new();

/// The ids of the processes that run a Java virtual machine.
#[btf_map]
pub static JVMS: HashMap<u32, u8, 1024> = HashMap::new();

/// Each CPU's state. User space maps it into memory, which also aligns the values to cache lines.
#[btf_map]
pub static CPUS: Array<CpuState, 1, { BPF_F_MMAPABLE as usize }> = Array::new();

#[btf_map]
pub static PARTNERS: Array<CpuPair, { CPU_PAIRS as usize }> = Array::new();

/// The timer's period, in nanoseconds.
#[btf_map]
pub static PERIOD: Array<u64, 1> = Array::new();

pub const SEEN_PAIRS: usize = 256;

/// Working memory that does not fit on BPF's 512-byte stack.
#[repr(C)]
pub struct Scratch {
    pub values: Values,
    pub code: UnknownCode,
    pub frames: CallChain,
    pub seen_pairs: [u64; SEEN_PAIRS],
}

#[repr(C)]
struct ScratchEntry {
    scratch: Scratch,
    /// If the key were on the stack, the verifier would check all the code that follows once for
    /// each way of filling it in.
    key: RowKey,
}

#[btf_map]
static SCRATCH: PerCpuArray<ScratchEntry, 1> = PerCpuArray::new();

/// The memory that belongs to the CPU on which the program runs.
pub struct PerCpu {
    pub cpu: u32,
    pub state: &'static mut CpuState,
    pub scratch: &'static mut Scratch,
}

impl PerCpu {
    /// Returns this CPU's memory, and its working key, which is set to `start` with the CPU added.
    #[inline(always)]
    pub fn get(start: &RowKey) -> Option<(Self, &'static mut RowKey)> {
        // SAFETY: the helper takes no arguments.
        let cpu = unsafe { bpf_get_smp_processor_id() };
        let (state, entry) = (CPUS.get_ptr_mut(cpu)?, SCRATCH.get_ptr_mut(0)?);
        // SAFETY: array values live as long as the map, and the kernel runs one perf event
        // program at a time on a CPU.
        let (state, ScratchEntry { scratch, key }) = unsafe { (&mut *state, &mut *entry) };
        *key = RowKey { cpu: cpu as u16, ..*start };
        Some((Self { cpu, state, scratch }, key))
    }
}
