//! Built without optimisation, this calls its atomics instead of inlining them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[repr(align(64))]
struct Pair([AtomicU64; 2]);

static PAIR: Pair = Pair([AtomicU64::new(0), AtomicU64::new(0)]);

fn write() {
    loop {
        PAIR.0[0].fetch_add(1, Relaxed);
    }
}

fn main() {
    std::thread::spawn(write);
    while PAIR.0[1].load(Relaxed) == 0 {}
}
