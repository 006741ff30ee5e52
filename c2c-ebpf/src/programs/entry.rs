//! The entry points of the BPF programs.

use core::ffi::c_void;

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::helpers::bpf_ktime_get_ns;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use aya_log_ebpf::{debug, warn};
use c2c_ebpf::class::Op;
use c2c_ebpf::layout::{INJECT_NOTHING, INJECT_TIMER, Membership, RowKey};
use c2c_ebpf::recipe::{Locking, Resolution, Slot};

use crate::copies::{copy_heap, copy_stack};
use crate::maps::{FATAL_SIGNAL, JVMS, PerCpu, TARGETS, WINDOW, config};
use crate::memory::{field, is_kernel, read_kernel_bytes};
use crate::rows::{kernel_returns, mode_is_wanted, store_stack};
use crate::task::{TaskPtr, identify};
use crate::{hardware, timer};

/// The context of a perf event program. In the kernel it is three pointers: to the registers, the
/// sample data and the event.
#[derive(Clone, Copy)]
struct PerfContext(*mut c_void);

impl PerfContext {
    #[inline(always)]
    fn registers(self) -> u64 {
        field(self.0 as u64, 0)
    }

    #[inline(always)]
    fn sample(self) -> hardware::PmuSample {
        hardware::PmuSample::read(field(self.0 as u64, 8))
    }

    #[inline(always)]
    fn ip(self) -> u64 {
        self.word::<16>(config!(arch.ip).0, || {
            field(self.registers(), 8 * u32::from(config!(arch.ip).0))
        })
    }

    /// Returns the address of the watchpoint that fired, which follows the registers and the
    /// period.
    #[inline(always)]
    fn watched(self) -> u64 {
        let data = || field(field(self.0 as u64, 8), config!(kernel.sample_address));
        self.word::<22>(config!(arch.words) + 1, data)
    }

    /// Reads the context's word at index `place`. A plain load is quickest, but the verifier needs
    /// a constant offset. So this loads directly if the word is at x86-64's index, `USUAL`, and
    /// calls `read` otherwise.
    #[inline(always)]
    fn word<const USUAL: u8>(self, place: u8, read: impl FnOnce() -> u64) -> u64 {
        if place != USUAL {
            return read();
        }
        // SAFETY: the place is within `bpf_perf_event_data`.
        unsafe { self.0.cast::<u64>().add(USUAL.into()).read_volatile() }
    }

    /// Starts a sample's key. Returns `None` if the sample is outside the target or the wanted
    /// mode.
    #[inline(always)]
    fn begin(self) -> Option<(PerCpu, &'static mut RowKey)> {
        let ip = self.ip();
        mode_is_wanted(ip).then(|| in_target(ip))?
    }

    #[inline(always)]
    fn copy_registers(self, local: &mut PerCpu) -> Option<()> {
        let values = &mut local.scratch.values;
        let registers = values.0.get_mut(..config!(arch.words).into())?;
        read_kernel_bytes(self.registers(), bytemuck::cast_slice_mut(registers));
        values.set(Slot::IP, values.get(config!(arch.ip)));
        Some(())
    }

    /// Stores the call chain by frame pointers, unless the stack will be copied for unwinding.
    #[inline(always)]
    fn walk<const STACKS: bool>(self, local: &mut PerCpu, key: &mut RowKey) {
        if STACKS && (config!(deep_stacks) == 0 || is_kernel(key.ip)) {
            key.stack = store_stack(self.0, &mut local.scratch.frames);
        }
    }
}

/// Starts a key for the running thread. Returns `None` if that is not part of the target.
#[inline(always)]
fn in_target(ip: u64) -> Option<(PerCpu, &'static mut RowKey)> {
    let mut key = RowKey { ip, ..RowKey::default() };
    identify(&mut key).then(|| PerCpu::get(&key))?
}

#[inline(always)]
fn now() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_ktime_get_ns() }
}

#[inline(always)]
fn on_tick<const STACKS: bool>(context: PerfContext) -> Option<()> {
    let time = now();
    let (mut local, key) = in_target(context.ip())?;
    if config!(counts_missed_ticks) != 0 {
        timer::count_missed_ticks(local.state, key.tid, time);
    }
    mode_is_wanted(key.ip).then_some(())?;
    context.copy_registers(&mut local)?;
    timer::record(&mut local, key, time, |local, key| {
        context.walk::<STACKS>(local, key);
        if is_kernel(key.ip) {
            return key.returns = kernel_returns(context.0);
        }
        // Each call of a lock's function may be for another lock.
        let is_locked = key.operand.effects.locking() != Locking::Plain;
        if config!(deep_stacks) != 0 || is_locked && key.returns[0] == 0 {
            copy_stack(local, key, time);
        }
        if key.operand.resolution == Resolution::ADDRESS && JVMS.get_ptr(key.pid).is_some() {
            copy_heap(&local.scratch.values, key, time);
        }
    });
    Some(())
}

#[inline(always)]
fn on_hit<const STACKS: bool>(context: PerfContext) -> Option<()> {
    let time = now();
    let (mut local, key) = context.begin()?;
    context.copy_registers(&mut local)?;
    context.walk::<STACKS>(&mut local, key);
    let wants_stack = WINDOW.get(0)?.wants_stacks != 0;
    timer::record_hit(&mut local, key, time, context.watched(), wants_stack);
    Some(())
}

#[inline(always)]
fn on_hardware<const STACKS: bool>(context: PerfContext, op: Op) -> Option<()> {
    let (mut local, key) = context.begin()?;
    let sample = context.sample();
    hardware::record(&mut local, key, &sample, op, |local, key| {
        context.walk::<STACKS>(local, key);
        let unwinds = STACKS && config!(deep_stacks) != 0 && !is_kernel(key.ip);
        if unwinds && context.copy_registers(local).is_some() {
            copy_stack(local, key, now());
        }
    });
    Some(())
}

/// Defines a perf event program by hand, because aya's `#[perf_event]` discards the return value.
/// Each program comes with and without stacks, because a precise event refuses one that can walk a
/// stack unless the event records a call chain for every sample.
macro_rules! perf_event_programs {
    ($plain:ident, $with_stacks:ident: $handler:ident($($argument:expr)?) -> $result:literal) => {
        perf_event_programs!(@one $plain, $handler::<false>, $($argument)?, $result);
        perf_event_programs!(@one $with_stacks, $handler::<true>, $($argument)?, $result);
    };
    (@one $name:ident, $handler:expr, $($argument:expr)?, $result:literal) => {
        #[unsafe(no_mangle)]
        #[unsafe(link_section = "perf_event")]
        extern "C" fn $name(context: *mut c_void) -> u32 {
            $handler(PerfContext(context), $($argument)?);
            $result
        }
    };
}

perf_event_programs!(tick, tick_stacks: on_tick() -> 0);
perf_event_programs!(load, load_stacks: on_hardware(Op::Load) -> 0);
perf_event_programs!(store, store_stacks: on_hardware(Op::Store) -> 0);
perf_event_programs!(any_op, any_op_stacks: on_hardware(Op::Other) -> 0);
// Since Linux 6.12 a hit counts towards the watchpoint's limit only if this returns nonzero.
perf_event_programs!(hit, hit_stacks: on_hit() -> 1);

#[raw_tracepoint(tracepoint = "sched_process_fork")]
fn follow_fork(context: RawTracePointContext) {
    let (parent, child) = (TaskPtr(context.arg(0)).pid(), TaskPtr(context.arg(1)).pid());
    if parent == child || TARGETS.get_ptr(parent).is_none() {
        return;
    }
    match TARGETS.insert(child, Membership::Descendant as u8, BPF_ANY.into()) {
        Ok(()) => debug!(&context, "following process {}, a child of {}", child, parent),
        Err(_) => warn!(&context, "too many processes: not following {}", child),
    }
}

#[raw_tracepoint(tracepoint = "sched_process_exit")]
fn follow_exit(context: RawTracePointContext) {
    let task = TaskPtr::current();
    if !task.is_last_of_its_process() {
        return;
    }
    let pid = task.pid();
    let Some(membership) = TARGETS.get_ptr(pid) else { return };
    // SAFETY: the kernel frees no value of a map while a program runs.
    let is_attached = unsafe { *membership } == Membership::Attached as u8;
    // This comes first, since user space asks for it as soon as the process is gone from the map.
    if let Some(signal) = task.fatal_signal().filter(|_| is_attached) {
        let _ = FATAL_SIGNAL.set(0, signal, 0);
    }
    if TARGETS.remove(pid).is_ok() {
        debug!(&context, "process {} ended", pid);
    }
}

/// Makes up a sample for tests and benchmarks. They run this through BPF_PROG_TEST_RUN, which
/// refuses perf event programs, and it is never attached. Its arguments are the kind of sample, ip,
/// address, source, cycles and physical address. In a timer sample, every register holds the
/// address.
#[raw_tracepoint]
fn inject(context: RawTracePointContext) {
    if context.arg::<u64>(0) == INJECT_NOTHING {
        return;
    }
    let Some((mut local, key)) = in_target(context.arg(1)) else { return };
    let address = context.arg(2);
    if context.arg::<u64>(0) == INJECT_TIMER {
        for slot in 0..config!(arch.words) {
            local.scratch.values.set(Slot(slot), address);
        }
        local.scratch.values.set(Slot::IP, key.ip);
        local.scratch.values.set(config!(arch.mode), 0);
        timer::record(&mut local, key, now(), |_, _| ());
    } else {
        let (source, cycles, physical) = (context.arg(3), context.arg(4), context.arg(5));
        let sample = hardware::PmuSample { address, source, cycles, physical };
        hardware::record(&mut local, key, &sample, Op::Other, |_, _| ());
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses any program that could get here.
    loop {}
}

/// The kernel allows its tracing helpers only in programs with a GPL-compatible licence.
#[unsafe(no_mangle)]
#[unsafe(link_section = "license")]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
