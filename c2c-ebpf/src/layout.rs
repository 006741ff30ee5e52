//! The programs' settings, and the keys and values of their maps.

use bytemuck::{Pod, Zeroable};

use crate::class::Class;
use crate::parallel::LastSample;
use crate::recipe::{OperandInfo, Slot};

/// The settings of the BPF programs. They are fixed before loading, so that the verifier drops the
/// code that a run does not use.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct BpfConfig {
    /// The name that a process or thread must have, and a mask of its bytes. Zeros match any name.
    pub comm: [u64; 2],
    pub comm_mask: [u64; 2],
    /// The low bits of an address, which give its offset within an aligned pair of cache lines.
    pub pair_mask: u64,
    /// Nonzero if the timer is so fast that the kernel may skip ticks. At other rates, a gap is
    /// time that a hypervisor took, in which the target did not run.
    pub counts_missed_ticks: u32,
    pub scope: ScopeKind,
    /// The profiler's process id. The profiler is never part of the target.
    pub own_pid: u32,
    /// The inode of the pid namespace whose ids to report, or zero for the initial one.
    pub pid_namespace: u32,
    pub skip_user: u32,
    pub skip_kernel: u32,
    /// Nonzero to copy more of a stack, and to do so for every sample with an address.
    pub deep_stacks: u32,
    pub unused: u32,
    pub kernel: KernelOffsets,
    pub arch: ArchInfo,
}

/// What the programs need to know about the architecture, so that one object serves them all.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct ArchInfo {
    /// The mask that strips a pointer signature from a return address.
    pub code_mask: u64,
    /// Code is 32-bit if these bits of the `mode` register have this value.
    pub mode_mask: u32,
    pub narrow_mode: u32,
    pub mode: Slot,
    pub ip: Slot,
    pub sp: Slot,
    pub fp: Slot,
    /// The link register, or [`Slot::ZERO`] if a call pushes its return address.
    pub link: Slot,
    /// The kernel saves `words` registers, of which the first `pointers` can point to data.
    pub words: u8,
    pub pointers: u8,
    /// Nonzero if accesses ignore the top byte of an address.
    pub has_tags: u8,
}

impl ArchInfo {
    /// Clears the tag in the top byte, but only if the rest is a user address. Other values may be
    /// the target's data, which must not come to look like an address.
    #[inline(always)]
    pub fn untagged(address: u64) -> u64 {
        if address >> 48 & 0xff == 0 { address & (u64::MAX >> 8) } else { address }
    }
}

/// Says how the target is chosen: by process ids, by cgroup, or as the whole machine.
#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct ScopeKind(u32);

impl ScopeKind {
    pub const PROCESSES: Self = Self(0);
    pub const CGROUP: Self = Self(1);
    pub const MACHINE: Self = Self(2);
}

/// The byte offsets of fields in the running kernel's structures, taken from its BTF.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct KernelOffsets {
    /// This is [`Self::ABSENT`] before Linux 6.1, where every field of a sample is always set.
    pub sample_flags: u32,
    pub sample_address: u32,
    pub sample_source: u32,
    pub sample_weight: u32,
    pub sample_physical: u32,
    pub task_comm: u32,
    /// This is [`Self::ABSENT`] in RHEL 8, which keeps the field elsewhere.
    pub task_exec_id: u32,
    pub task_exit_code: u32,
    pub task_thread_pointer: u32,
    pub task_leader: u32,
    pub task_mm: u32,
    pub task_pid: u32,
    pub task_signal: u32,
    pub task_start_time: u32,
    pub task_switches: [u32; 2],
    pub mm_executable: u32,
    pub file_inode: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub namespace_inode: u32,
    pub signal_live: u32,
}

impl KernelOffsets {
    pub const ABSENT: u32 = u32::MAX;
}

/// The reason why a process is among the targets.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Membership {
    Descendant,
    /// The user gave its id.
    Attached,
}

/// A row keeps this many return addresses, since the kernel's locks are up to three functions deep.
pub const RETURNS: usize = 3;

/// Identifies a row, which counts the samples that agree in all of these fields. The CPU is part of
/// the key so that no two CPUs ever write to the same row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct RowKey {
    pub address: u64,
    pub ip: u64,
    /// The key of the call chain in the `STACKS` map, or zero.
    pub stack: u64,
    /// The innermost return addresses, as far as they are known, and then zeros.
    pub returns: [u64; RETURNS],
    pub pid: u32,
    pub tid: u32,
    /// A number that changes on exec, and when a process id is reused.
    pub generation: u32,
    pub cpu: u16,
    /// The number of the sample's memory copies among those of its CPU, or zero if it has none.
    pub copy: u16,
    pub operand: OperandInfo,
    pub class: Class,
}

/// The totals of one row: how many samples it has, and when the first and the last were taken.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct RowValue {
    pub count: u64,
    /// For hardware samples, the sum of their latencies in cycles. For timer samples, how many were
    /// taken while the same executable ran on another CPU.
    pub weight: u64,
    pub first: u64,
    pub last: u64,
    pub physical: u64,
}

pub const KERNEL_FRAMES: usize = 12;
pub const USER_FRAMES: usize = 20;

/// A call chain that the kernel walked. Each part is innermost first, and padded with zeros.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct CallChain {
    pub kernel: [u64; KERNEL_FRAMES],
    pub user: [u64; USER_FRAMES],
}

pub const RECENT_SAMPLES: usize = 16;

/// One CPU's loss counters and latest samples. Only that CPU writes to it, and it fills whole cache
/// lines, so the profiler causes no false sharing of its own.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct CpuState {
    pub lost_timer: u64,
    pub lost_hardware: u64,
    /// The number of line pairs that did not fit into the `ADMITTED` map.
    pub refused_pairs: u64,
    pub missed_ticks: u64,
    /// The time of the last tick in the target. `tick_stretch` holds the thread that was running,
    /// and its count of context switches.
    pub tick_time: u64,
    pub tick_stretch: u64,
    pub last_sample: LastSample,
    /// The number of timer samples so far, which gives the next place in `recent`.
    pub next: u64,
    /// The number of stack copies so far.
    pub copies: u64,
    pub unused: [u64; 5],
    /// A ring of the latest timer samples, from which the scheduler picks lines to watch.
    pub recent: [RecentEntry; RECENT_SAMPLES],
}

/// One of a CPU's latest timer samples.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct RecentEntry {
    pub time: u64,
    /// The data address, or zero if the sample has none.
    pub address: u64,
    /// Nonzero if the address is a loaded value, which a list walk would go to next.
    pub loaded: u32,
    pub size: u32,
    pub instruction: u64,
    pub pid: u32,
    pub tid: u32,
}

/// One watchpoint hit. `word` is the watched address, and the key's address is what the recipe
/// gave, as for a timer sample.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct WatchHit {
    pub time: u64,
    pub word: u64,
    /// The written value. It is the target's data, so it is only compared with other hits' values.
    pub value: u64,
    pub key: RowKey,
}

/// The first argument of the `inject` program says which kind of sample it should make up.
pub const INJECT_HARDWARE: u64 = 0;
pub const INJECT_TIMER: u64 = 1;
pub const INJECT_NOTHING: u64 = 2;
