//! Wide cells borrow their sequence locks from one global table. One thread writes its cells and
//! another reads different ones, so they never want one lock, but their locks alternate in the
//! table. After crossbeam-rs/crossbeam#1055.

mod harness;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

const CELLS: usize = 32;

#[cfg_attr(padded, repr(align(128)))]
struct Stamp(AtomicU64);

static STAMPS: harness::Aligned<[Stamp; CELLS]> =
    harness::Aligned([const { Stamp(AtomicU64::new(0)) }; CELLS]);
static VALUES: [harness::Aligned<[AtomicU64; 2]>; CELLS] =
    [const { harness::Aligned([const { AtomicU64::new(0) }; 2]) }; CELLS];

fn store(cell: usize, value: u64) {
    let stamp = &STAMPS.0[cell].0;
    while stamp.fetch_or(1, Acquire) & 1 != 0 {}
    fence(Release);
    VALUES[cell].0.iter().for_each(|word| word.store(value, Relaxed));
    stamp.store(stamp.load(Relaxed) + 1, Release);
}

fn load(cell: usize) -> u64 {
    let stamp = &STAMPS.0[cell].0;
    loop {
        let before = stamp.load(Acquire);
        let value = VALUES[cell].0[0].load(Relaxed) ^ VALUES[cell].0[1].load(Relaxed);
        fence(Acquire);
        if before & 1 == 0 && stamp.load(Relaxed) == before {
            return value;
        }
    }
}

fn write_even_cells() -> u64 {
    let mut state = 1;
    harness::repeat(|| {
        state = harness::compute(state, 40);
        store(((state >> 32) as usize % CELLS) & !1, state);
    })
}

fn read_odd_cells() -> u64 {
    let mut state = 2;
    harness::repeat(|| {
        state = harness::compute(state ^ load(((state >> 32) as usize % CELLS) | 1), 25);
    })
}

fn main() {
    harness::run(&[&write_even_cells, &read_odd_cells]);
}
