//! Identifies the running thread, and decides whether it is part of the target.

use aya_ebpf::helpers::{bpf_get_current_pid_tgid, bpf_get_current_task};
use c2c_ebpf::layout::{KernelOffsets, RowKey, ScopeKind};
use c2c_ebpf::recipe::hash;

use crate::maps::{CGROUP, TARGETS, config};
use crate::memory::field;

/// A pointer to the kernel's `task_struct`.
#[derive(Clone, Copy)]
pub struct TaskPtr(pub u64);

impl TaskPtr {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper takes no arguments.
        Self(unsafe { bpf_get_current_task() })
    }

    #[inline(always)]
    fn leader(self) -> Self {
        Self(field(self.0, config!(kernel.task_leader)))
    }

    /// Returns the thread's id in the profiler's pid namespace, or zero if it is not visible there.
    #[inline(never)]
    fn tid(self) -> u32 {
        const UPID_BYTES: u32 = 16;
        const MAX_NESTING: u32 = 8;
        let pid: u64 = field(self.0, config!(kernel.task_pid));
        let numbers = config!(kernel.pid_numbers);
        if config!(pid_namespace) == 0 {
            return field(pid, numbers);
        }
        let deepest: u32 = field(pid, config!(kernel.pid_level));
        for level in 1..MAX_NESTING {
            let upid = numbers + level * UPID_BYTES;
            let inode: u32 = field(field(pid, upid + 8), config!(kernel.namespace_inode));
            if level <= deepest && inode == config!(pid_namespace) {
                return field(pid, upid);
            }
        }
        0
    }

    #[inline(always)]
    pub fn pid(self) -> u32 {
        self.leader().tid()
    }

    #[inline(always)]
    pub fn thread_pointer(self) -> u64 {
        field(self.0, config!(kernel.task_thread_pointer))
    }

    /// Returns a number that is equal for processes that run the same file.
    #[inline(always)]
    pub fn executable(self) -> u64 {
        let file = field(field(self.0, config!(kernel.task_mm)), config!(kernel.mm_executable));
        field(file, config!(kernel.file_inode))
    }

    /// Returns how often the thread has left a CPU.
    #[inline(always)]
    pub fn switches(self) -> u32 {
        field::<u32>(self.0, config!(kernel.task_switches[0]))
            .wrapping_add(field(self.0, config!(kernel.task_switches[1])))
    }

    /// Returns a number that changes on exec, and when an id is reused.
    #[inline(always)]
    fn generation(self) -> u32 {
        let execs: u32 = match config!(kernel.task_exec_id) {
            // An exec changes the name at nearly the same moment.
            KernelOffsets::ABSENT => {
                hash(0, &field::<[u64; 2]>(self.0, config!(kernel.task_comm))) as u32
            }
            offset => field(self.0, offset),
        };
        execs.wrapping_add(field(self.0, config!(kernel.task_start_time)))
    }

    #[inline(always)]
    pub fn is_last_of_its_process(self) -> bool {
        field::<u32>(field(self.0, config!(kernel.task_signal)), config!(kernel.signal_live)) == 0
    }

    /// Returns the signal that killed an exiting task, if one did.
    #[inline(always)]
    pub fn fatal_signal(self) -> Option<u32> {
        Some(field::<u32>(self.0, config!(kernel.task_exit_code)) & 0x7f).filter(|it| *it != 0)
    }

    #[inline(always)]
    fn has_wanted_name(self) -> bool {
        let [low, high]: [u64; 2] = field(self.0, config!(kernel.task_comm));
        low & config!(comm_mask[0]) == config!(comm[0])
            && high & config!(comm_mask[1]) == config!(comm[1])
    }
}

/// Puts the running thread into the key, and returns whether it is part of the target.
#[inline(always)]
pub fn identify(key: &mut RowKey) -> bool {
    let task = TaskPtr::current();
    (key.pid, key.tid) = if config!(pid_namespace) == 0 {
        let ids = bpf_get_current_pid_tgid();
        ((ids >> 32) as u32, ids as u32)
    } else {
        (task.pid(), task.tid())
    };
    let in_scope = match config!(scope) {
        ScopeKind::PROCESSES => TARGETS.get_ptr(key.pid).is_some(),
        ScopeKind::CGROUP => CGROUP.current_task_under_cgroup(0) == Ok(true),
        _ => true,
    };
    if !in_scope || key.pid == 0 || key.pid == config!(own_pid) {
        return false;
    }
    key.generation = task.generation();
    config!(comm_mask[0]) == 0 || task.has_wanted_name() || task.leader().has_wanted_name()
}
