//! What the Rust workloads share. Each runs for as many seconds as its argument says and prints its
//! rate of useful work. Compiled with `--cfg padded`, it is its own padded twin.

#![allow(dead_code, reason = "no workload uses all of this")]

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Starts a pair of lines, which some CPUs fetch together.
#[repr(align(128))]
pub struct Aligned<T>(pub T);

static STOPPED: Aligned<AtomicBool> = Aligned(AtomicBool::new(false));

/// Repeats `operation` until the run ends, and returns how often it ran.
#[inline(always)]
pub fn repeat(mut operation: impl FnMut()) -> u64 {
    let mut done = 0;
    while !STOPPED.0.load(Ordering::Relaxed) {
        operation();
        done += 1;
    }
    done
}

/// Stands for computation: a few nanoseconds a round, all in registers.
#[inline(always)]
pub fn compute(mut state: u64, rounds: u32) -> u64 {
    for _ in 0..rounds {
        state = (state ^ state >> 29).wrapping_mul(0xbf58476d1ce4e5b9).wrapping_add(1);
        // SAFETY: no instruction; it only keeps the optimiser from dropping the round.
        unsafe { std::arch::asm!("/* {0} */", inout(reg) state, options(nomem, nostack)) };
    }
    state
}

/// Runs each worker, which returns its useful operations, on a thread.
pub fn run(workers: &[&(dyn Fn() -> u64 + Sync)]) {
    let seconds = std::env::args().nth(1).map_or(2.0, |text| text.parse().unwrap());
    let start = Instant::now();
    let done: u64 = std::thread::scope(|scope| {
        let threads: Vec<_> = workers.iter().map(|worker| scope.spawn(worker)).collect();
        std::thread::sleep(Duration::from_secs_f64(seconds));
        STOPPED.0.store(true, Ordering::Relaxed);
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    println!("{:.0} operations/s", done as f64 / start.elapsed().as_secs_f64());
}
