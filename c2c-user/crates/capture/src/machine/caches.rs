//! Finds out which of this machine's CPUs share a cache, and times a transfer between them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use c2c_model::{ByDistance, Caches, Cpu, CpuCaches, Distance};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use super::files::cpu_list;

/// The median of the batches counts, since an interrupt spoils the one that it falls in.
const BATCHES: usize = 9;
const ROUNDS: u32 = 64;
/// A pair of CPUs goes unmeasured if both threads cannot run within this time.
const TIMEOUT: Duration = Duration::from_millis(8);

/// Reads the caches' layout and measures their latencies. This keeps two CPUs busy for a fraction
/// of a millisecond at each distance. It uses only the CPUs on which the profiler may run, so it
/// leaves isolated ones alone.
pub fn measure() -> Caches {
    let cpus = read_from(Path::new("/sys/devices/system/cpu"));
    let mut caches = Caches { cpus, atomic: time_an_atomic(), ..Caches::default() };
    let allowed = sched_getaffinity(Pid::this()).unwrap_or_default();
    let is_allowed = |cpu: &Cpu| allowed.is_set(cpu.0.into()) == Ok(true);
    let usable: Vec<_> = caches.cpus.keys().copied().filter(is_allowed).collect();
    caches.transfer = ByDistance(Distance::ALL.map(|distance| {
        let (&first, others) = usable.split_first()?;
        let other = others.iter().rfind(|cpu| caches.distance(first, **cpu) == Some(distance))?;
        time_a_transfer([first, *other])
    }));
    log::debug!("a transfer takes {:?}, and an atomic {:?}", caches.transfer.0, caches.atomic);
    caches
}

fn read_from(directory: &Path) -> BTreeMap<Cpu, CpuCaches> {
    let describe = |cpu: Cpu| {
        let own = directory.join(format!("cpu{cpu}"));
        let first = |name: &str| cpu_list(own.join(name))?.first().copied();
        let mut levels = (0..4).rev().map(|index| format!("cache/index{index}/shared_cpu_list"));
        let last_level = levels.find_map(|name| first(&name))?;
        Some((cpu, CpuCaches { core: first("topology/thread_siblings_list")?, last_level }))
    };
    cpu_list(directory.join("online")).into_iter().flatten().filter_map(describe).collect()
}

fn time_an_atomic() -> Option<Duration> {
    let counter = AtomicU64::new(0);
    time_rounds(|| Some(std::hint::black_box(&counter).fetch_add(1, SeqCst)))
}

/// Times one transfer, with two threads that take turns at raising a counter. Each waits with a
/// compare-and-swap, since reading the counter first would move the line twice for each turn.
fn time_a_transfer(cpus: [Cpu; 2]) -> Option<Duration> {
    #[repr(align(128))]
    struct PaddedCounter(AtomicU64);
    let counter = &PaddedCounter(AtomicU64::new(0));
    let play = move |cpu: Cpu, mut turn: u64, (ready, is_ready): (Sender<()>, Receiver<()>)| {
        let mut only = CpuSet::new();
        only.set(cpu.0.into()).and_then(|()| sched_setaffinity(Pid::from_raw(0), &only)).ok()?;
        // On a busy machine the two would otherwise seldom have their CPUs at the same moment.
        // SAFETY: the call takes only integers, and on Linux it changes only this thread.
        unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, -20) };
        ready.send(()).ok().and_then(|()| is_ready.recv().ok())?;
        let start = Instant::now();
        time_rounds(|| {
            let takes_turn = |_| counter.0.compare_exchange(turn, turn + 1, SeqCst, SeqCst).is_ok();
            while !(0..256).any(takes_turn) {
                (start.elapsed() < TIMEOUT).then_some(())?;
            }
            turn += 2;
            Some(turn)
        })
    };
    let [(to_one, at_one), (to_other, at_other)] = [channel(), channel()];
    thread::scope(|scope| {
        let spawn = |(side, channels): (u8, _)| {
            let work = move || play(cpus[usize::from(side)], side.into(), channels);
            thread::Builder::new().spawn_scoped(scope, work)
        };
        let players = [(0, (to_other, at_one)), (1, (to_one, at_other))].map(spawn);
        let [one, other] = players.map(|player| player.ok()?.join().ok()?);
        Some(one.min(other)? / 2)
    })
}

/// Returns the typical time of one call of `round`, or `None` if a call gives up.
fn time_rounds(mut round: impl FnMut() -> Option<u64>) -> Option<Duration> {
    let batch = |_| {
        let start = Instant::now();
        (0..ROUNDS).try_for_each(|_| round().map(drop))?;
        Some(start.elapsed() / ROUNDS)
    };
    let mut batches: Vec<_> = (0..BATCHES).map(batch).collect::<Option<_>>()?;
    batches.sort();
    Some(batches[BATCHES / 2])
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn cpus_are_placed_by_their_core_and_their_largest_cache() {
        let directory = tempfile::tempdir().unwrap();
        let write = |name: String, list: &str| {
            let path = directory.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{list}\n")).unwrap();
        };
        write("online".into(), "0-4");
        for (cpu, core, last) in
            [(0, "0,2", "0-2"), (1, "1", "0-2"), (2, "0,2", "0-2"), (3, "3", "3")]
        {
            write(format!("cpu{cpu}/topology/thread_siblings_list"), core);
            write(format!("cpu{cpu}/cache/index0/shared_cpu_list"), core);
            write(format!("cpu{cpu}/cache/index3/shared_cpu_list"), last);
        }
        let caches = Caches { cpus: read_from(directory.path()), ..Caches::default() };
        assert_eq!(
            [2, 1, 3, 4].map(|cpu| caches.distance(Cpu(0), Cpu(cpu))),
            [Some(Distance::SameCore), Some(Distance::SameCache), Some(Distance::Further), None]
        );
    }

    #[test]
    fn two_threads_that_never_meet_give_no_latency() {
        assert_eq!(time_a_transfer([Cpu(0), Cpu(u16::MAX)]), None);
    }
}
