//! Every number that a verdict or a cost depends on, with what it stands for.
//! docs/internals/model.md explains the model that uses them.

use std::time::Duration;

use c2c_model::ByDistance;

// The machine.

/// These are the times of a transfer at each distance, and of an atomic operation, on a machine
/// where they could not be measured.
pub const TYPICAL_TRANSFER: ByDistance<Duration> =
    ByDistance([Duration::from_nanos(15), Duration::from_nanos(60), Duration::from_nanos(150)]);
pub const TYPICAL_ATOMIC: Duration = Duration::from_nanos(5);
/// A plain access to a line in the CPU's own cache takes this many seconds.
pub const PLAIN_ACCESS_S: f64 = 0.5e-9;
/// A prefetcher can fetch a line in time for a sweep if nobody has used it for this long.
pub const PREFETCH_LEAD: Duration = Duration::from_micros(2);
/// A prefetcher has about this many lines on their way at once.
pub const LINES_IN_FLIGHT: f64 = 10.0;
/// A plain store waits in the store buffer, and its delay shows at whichever store finds that full.
/// About so many stores fit in the time of one transfer.
pub const STORES_IN_A_TRANSFER: f64 = 32.0;
/// Each transfer to one thread goes with a transfer to another. Work that overlaps the wait can
/// hide it from the timer, but at least this share of it shows.
pub const MIN_VISIBLE_STALL: f64 = 0.25;
/// An access takes about so many times longer while its line is contended.
pub const CONTENDED_SLOWDOWN: f64 = 8.0;

// The watchpoints.

/// What a trap costs at most, in a VM, unless one was timed and took longer.
pub const SLOWEST_TRAP: Duration = Duration::from_micros(15);
/// A gap between hits has to be so many times a trap's usual cost before the rest can be trusted to
/// be the thread's own time.
pub const TRAP_JITTER: f64 = 1.3;
/// A busy host can make all the traps of a window so many times slower.
pub const TRAP_SLOWDOWN: u32 = 2;
/// A thread that comes back to a line after so many traps' time, and then moves along it, is on a
/// pass through an array.
pub const TRAPS_BETWEEN_PASSES: u32 = 3;
/// An instruction sweeps if this share of its access groups are such passes. A tenth of random
/// accesses can look like that. A sweep shows more, though not where a thread has only one of the
/// watched words.
pub const SWEEPING_PASSES: f64 = 0.2;
/// The share of a thread's gaps that an interrupt may have stretched.
pub const INTERRUPTED_GAPS: f64 = 0.2;
/// One group of accesses has at most this many atomics: a lock and its unlock. More on one address
/// are an unrolled loop, which loses the line as often as any other.
pub const ATOMICS_PER_GROUP: usize = 2;

// What counts as evidence.

/// This many transfers in a window confirm a line. Fewer can be one handoff, or two sweeps that
/// cross.
pub const CONFIRMING_TRANSFERS: usize = 6;
/// With this many hits for each transfer, as from a spinner's loads or a run of writes, a window
/// can reach its limit of hits before it has enough transfers. Windows in which the threads plainly
/// ran side by side are then joined.
pub const MANY_HITS_PER_TRANSFER: usize = 3;
/// This many HITMs confirm a line. Fewer can be a thread's migration, or the start and the end of a
/// job.
pub const CONFIRMING_HITMS: u64 = 4;
/// A thread that always starts so soon after another's last trap was waiting for it. Such a loop
/// ends within the time that arming takes, so its windows show nothing either way.
pub const PROMPT_HANDOVER: Duration = Duration::from_micros(100);
/// This many quiet visits, with every thread watched, clear a line.
pub const CLEARING_VISITS: f64 = 2.0;
/// Timer samples this close together overlap: they may have been simultaneous use.
pub const OVERLAP: Duration = Duration::from_millis(2);
/// This many overlaps can show false sharing. Fewer can miss a thread's use of some bytes.
pub const CONFIRMING_OVERLAPS: u64 = 8;
/// Instructions this close together are taken to be one function's.
pub const FUNCTION_BYTES: u64 = 256;
/// A line with this share of one thread's samples, and so many of them, is judged by its own
/// windows alone.
pub const HOT_SHARE: f64 = 0.1;
pub const HOT_SAMPLES: u64 = 5;
/// From this many visits on, a line is judged by its own and no longer counts as a sample of its
/// instruction's other lines.
pub const VISITS_TO_STAND_ALONE: u64 = 3;
/// A change of so many CPUs' worth of time, and by so great a factor, is a new phase of the
/// program.
pub const PHASE_CHANGE_CPUS: f64 = 0.5;
pub const PHASE_CHANGE_FACTOR: f64 = 1.5;
/// Within a phase, a visit says half as much about a moment that is this far from it.
pub const HALF_LIFE: Duration = Duration::from_secs(1);

// How sure the answer is.

/// A layout that saves less than this share of the transfers is within the model's error of saving
/// nothing. One that leaves less is within it of saving them all.
pub const LAYOUT_ERROR: f64 = 0.15;
/// The timer misses a write that is quick because its line has just arrived, such as a lock's
/// release. So by its samples alone, a layout can seem to save up to this much.
pub const TIMER_LAYOUT_ERROR: f64 = 0.5;
/// By chance, joining two parts can seem to save transfers by this many standard errors.
pub const CHANCE_SAVING: f64 = 1.5;
/// Parts stay in one line if that adds less than this share to the transfers.
pub const NEGLIGIBLE_TRANSFERS: f64 = 0.05;
/// Work overlaps a wait, and a wait spoils speculation. So the odds that time is wasted can be so
/// many times more or less than the timer shows.
pub const STALL_ERROR: f64 = 3.0;
/// Up to this share of a wait's samples land on later instructions, even in a thread that only
/// waits.
pub const SKIDDING_SAMPLES: f64 = 0.2;
/// An interval allows for this many standard errors of sampling.
pub const STANDARD_ERRORS: f64 = 1.3;
/// A finding must waste this share of some thread's time, or ten times that if it is unconfirmed.
pub const MIN_WASTE: f64 = 0.001;
/// A thread with fewer samples has no meaningful share.
pub const MIN_THREAD_SAMPLES: u64 = 20;
