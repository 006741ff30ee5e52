//! The keys and values of the maps.

use bytemuck::{Pod, Zeroable};

use crate::class::Class;
use crate::parallel::Presence;
use crate::recipe::{OperandInfo, Slot};

/// Set once, before loading, so that the verifier drops what a run does not use.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Config {
    /// A process or thread name to insist on, and the mask of its bytes; zero for any.
    pub comm: [u64; 2],
    pub comm_mask: [u64; 2],
    /// The bits of an address that count within an aligned pair of cache lines.
    pub pair_mask: u64,
    /// Nonzero if the timer is so fast that the kernel may skip ticks. At other rates, a gap is
    /// time that a hypervisor took, in which the target did not run.
    pub counts_missed_ticks: u32,
    pub scope: Scope,
    /// The profiler itself, which is never part of the target.
    pub own_pid: u32,
    /// The inode of the pid namespace whose ids to report, or zero for the initial one.
    pub pid_namespace: u32,
    pub skip_user: u32,
    pub skip_kernel: u32,
    /// Nonzero to copy more of a stack, and to do so for every sample with an address.
    pub deep_stacks: u32,
    pub unused: u32,
    pub kernel: KernelOffsets,
    pub cpu: Processor,
}

/// All that the programs need to know of the architecture, so that one object serves each.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Processor {
    /// The bits of a return address that are no signature.
    pub code_mask: u64,
    /// Code is 32-bit if these bits of the `mode` register have this value.
    pub mode_mask: u32,
    pub narrow_mode: u32,
    pub mode: Slot,
    pub ip: Slot,
    pub sp: Slot,
    pub fp: Slot,
    /// [`Slot::ZERO`] if a call pushes its return address.
    pub link: Slot,
    /// How many words the kernel saves, and how many at their start can point to data.
    pub words: u8,
    pub pointers: u8,
    /// Nonzero if accesses ignore the top byte of an address.
    pub has_tags: u8,
}

impl Processor {
    /// Only what is then a user address counts as tagged. Other values may be the target's data,
    /// which must not come to look like an address.
    #[inline(always)]
    pub fn untagged(address: u64) -> u64 {
        if address >> 48 & 0xff == 0 { address & (u64::MAX >> 8) } else { address }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Scope(u32);

impl Scope {
    pub const PROCESSES: Self = Self(0);
    pub const CGROUP: Self = Self(1);
    pub const MACHINE: Self = Self(2);
}

/// Byte offsets in the running kernel's structures, from its BTF.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct KernelOffsets {
    /// [`Self::ABSENT`] before Linux 6.1, where every field is always set.
    pub sample_flags: u32,
    pub sample_address: u32,
    pub sample_source: u32,
    pub sample_weight: u32,
    pub sample_physical: u32,
    pub task_comm: u32,
    /// [`Self::ABSENT`] in RHEL 8, which keeps it elsewhere.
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

/// Why a process is among the targets.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Membership {
    Descendant,
    /// The user gave its id.
    Attached,
}

/// The kernel's locks are up to three functions deep.
pub const RETURNS: usize = 3;

/// The CPU is part of the key so that no value is ever written by two of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct RowKey {
    pub address: u64,
    pub ip: u64,
    /// A key of the stack map, or zero.
    pub stack: u64,
    /// The innermost return addresses, as far as they are known, and then zeros.
    pub returns: [u64; RETURNS],
    pub pid: u32,
    pub tid: u32,
    /// Changes on exec, and when an id is reused.
    pub generation: u32,
    pub cpu: u16,
    /// Tells its copies of the target's memory from the CPU's others. Zero if it has none.
    pub copy: u16,
    pub operand: OperandInfo,
    pub class: Class,
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct RowValue {
    pub count: u64,
    /// Summed cycles of hardware samples; of timer samples, how many were taken in parallel.
    pub weight: u64,
    pub first: u64,
    pub last: u64,
    pub physical: u64,
}

pub const KERNEL_FRAMES: usize = 12;
pub const USER_FRAMES: usize = 20;

/// Innermost first, and filled up with zeros.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Frames {
    pub kernel: [u64; KERNEL_FRAMES],
    pub user: [u64; USER_FRAMES],
}

pub const RECENT_SAMPLES: usize = 16;

/// Written by its own CPU alone, and a whole number of cache lines long.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct CpuState {
    pub lost_timer: u64,
    pub lost_hardware: u64,
    /// Pairs of lines that the full admission map turned away.
    pub refused_pairs: u64,
    pub missed_ticks: u64,
    /// When the timer last fired in the target, and in which stretch of which thread.
    pub tick_time: u64,
    pub tick_stretch: u64,
    pub presence: Presence,
    pub next: u64,
    pub copies: u64,
    pub unused: [u64; 5],
    /// A ring, from which watchpoint windows take their lines.
    pub recent: [RecentEntry; RECENT_SAMPLES],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct RecentEntry {
    pub time: u64,
    /// Zero if the sample has none.
    pub address: u64,
    /// Nonzero if the address is a loaded value, which a list walk would go to next.
    pub loaded: u32,
    pub size: u32,
    pub instruction: u64,
    pub pid: u32,
    pub tid: u32,
}

/// One watchpoint hit. The key's address is what the recipe gave, as for a timer sample.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct WatchHit {
    pub time: u64,
    pub word: u64,
    /// The target's own data, to be compared with other hits' and then forgotten.
    pub value: u64,
    pub key: RowKey,
}

/// Which kind of sample the `inject` program makes up from its arguments.
pub const INJECT_HARDWARE: u64 = 0;
pub const INJECT_TIMER: u64 = 1;
pub const INJECT_NOTHING: u64 = 2;
