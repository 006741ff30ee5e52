//! The maps. User space sizes those that depend on the number of CPUs.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::btf_maps::{Array, ArrayOfMaps, CgroupArray, HashMap, PerCpuArray, RingBuf};
use aya_ebpf::helpers::bpf_get_smp_processor_id;
use aya_ebpf::macros::btf_map;
use c2c_ebpf::copy::{Header, OpenWindow};
use c2c_ebpf::layout::{Config, CpuState, Frames, RowKey, RowValue, WatchHit};
use c2c_ebpf::parallel::{BOARDS, Board};
use c2c_ebpf::recipe::{Recipe, UnknownCode, Values};

#[unsafe(no_mangle)]
static CONFIG: Config = {
    // SAFETY: `Config` is plain numbers, for which zero is valid.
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
pub fn settings() -> &'static Config {
    &CONFIG
}

#[inline(always)]
pub fn volatile<T: Copy>(value: &T) -> T {
    // SAFETY: a reference is valid to read.
    unsafe { core::ptr::read_volatile(value) }
}

/// The map being filled. Replacing it makes the kernel wait for programs that use the old one.
#[btf_map]
pub static ROWS: ArrayOfMaps<HashMap<RowKey, RowValue, 1>, 1> = ArrayOfMaps::new();

/// The two that take turns in `ROWS`. Linux 6.1 takes only maps that have BTF as its template has.
#[btf_map]
static ROWS_A: HashMap<RowKey, RowValue, 1> = HashMap::new();
#[btf_map]
static ROWS_B: HashMap<RowKey, RowValue, 1> = HashMap::new();

/// Each value is a [`c2c_ebpf::layout::Membership`].
#[btf_map]
pub static TARGETS: HashMap<u32, u8, 32768> = HashMap::new();

/// The last signal that killed a process which the user attached to, or zero.
#[btf_map]
pub static FATAL_SIGNAL: Array<u32, 1> = Array::new();

#[btf_map]
pub static CGROUP: CgroupArray<1> = CgroupArray::new();

#[btf_map]
pub static RECIPES: HashMap<u64, Recipe, 1> = HashMap::new();

#[btf_map]
pub static UNKNOWN: HashMap<u64, UnknownCode, 1> = HashMap::new();

/// Keyed by a hash of the frames: the kernel's own stack map drops a stack whose bucket is taken.
#[btf_map]
pub static STACKS: HashMap<u64, Frames, 1> = HashMap::new();

/// The aligned pairs of lines whose hardware samples get rows.
#[btf_map]
pub static ADMITTED: HashMap<u64, u8, 1> = HashMap::new();

#[btf_map]
pub static HITS: RingBuf<WatchHit, { 2 << 20 }> = RingBuf::new();

/// User space sizes it. A sample whose copy finds no room counts without it.
#[btf_map]
pub static COPIES: RingBuf<Header, 4096> = RingBuf::new();

#[btf_map]
pub static WINDOW: Array<OpenWindow, 1> = Array::new();

/// The processes that run one.
#[btf_map]
pub static JVMS: HashMap<u32, u8, 1024> = HashMap::new();

/// User space maps it, which also aligns the values to cache lines.
#[btf_map]
pub static CPUS: Array<CpuState, 1, { BPF_F_MMAPABLE as usize }> = Array::new();

#[btf_map]
pub static PARTNERS: Array<Board, { BOARDS as usize }> = Array::new();

/// The timer's, in nanoseconds.
#[btf_map]
pub static PERIOD: Array<u64, 1> = Array::new();

pub const SEEN_PAIRS: usize = 256;

/// What does not fit on BPF's 512-byte stack.
#[repr(C)]
pub struct Scratch {
    pub values: Values,
    pub code: UnknownCode,
    pub frames: Frames,
    pub seen_pairs: [u64; SEEN_PAIRS],
}

#[repr(C)]
struct Room {
    scratch: Scratch,
    /// On the stack, the verifier would check all that follows once for each way of filling it in.
    key: RowKey,
}

#[btf_map]
static SCRATCH: PerCpuArray<Room, 1> = PerCpuArray::new();

/// This CPU's own memory.
pub struct Local {
    pub cpu: u32,
    pub state: &'static mut CpuState,
    pub scratch: &'static mut Scratch,
}

impl Local {
    /// With this CPU's copy of a sample's key.
    #[inline(always)]
    pub fn get(start: &RowKey) -> Option<(Self, &'static mut RowKey)> {
        // SAFETY: the helper takes no arguments.
        let cpu = unsafe { bpf_get_smp_processor_id() };
        let (state, room) = (CPUS.get_ptr_mut(cpu)?, SCRATCH.get_ptr_mut(0)?);
        // SAFETY: array values live as long as the map, and the kernel runs one perf event
        // program at a time on a CPU.
        let (state, Room { scratch, key }) = unsafe { (&mut *state, &mut *room) };
        *key = RowKey { cpu: cpu as u16, ..*start };
        Some((Self { cpu, state, scratch }, key))
    }
}
