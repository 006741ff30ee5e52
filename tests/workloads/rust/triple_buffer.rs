//! A writer builds up one of three small buffers while a reader keeps consulting another, and they
//! trade through the third. All three share a line with the index of the spare one.
//! After HadrienG2/triple-buffer#3.

mod harness;

use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicUsize};

/// Marks a spare buffer that the reader has not seen.
const FRESH: usize = 4;

#[derive(Default)]
#[cfg_attr(padded, repr(align(128)))]
struct Levels([AtomicU32; 4]);

#[derive(Default)]
struct TripleBuffer {
    buffers: [Levels; 3],
    spare: AtomicUsize,
}

fn measure(shared: &TripleBuffer) -> u64 {
    let (mut mine, mut sample, mut samples) = (1, 1, 0);
    harness::repeat(|| {
        sample = harness::compute(sample, 30);
        let level = &shared.buffers[mine].0[samples % 4];
        level.store(level.load(Relaxed) / 2 + (sample >> 48) as u32, Relaxed);
        samples += 1;
        if samples % 32 == 0 {
            mine = shared.spare.swap(mine | FRESH, AcqRel) & !FRESH;
        }
    })
}

fn draw(shared: &TripleBuffer) -> u64 {
    let (mut mine, mut pixel, mut pixels) = (2, 2, 0);
    harness::repeat(|| {
        if pixels % 32 == 0 && shared.spare.load(Relaxed) & FRESH != 0 {
            mine = shared.spare.swap(mine, AcqRel) & !FRESH;
        }
        let level = shared.buffers[mine].0[pixels % 4].load(Relaxed);
        pixel = harness::compute(pixel ^ u64::from(level), 30);
        pixels += 1;
    })
}

fn main() {
    let shared = Box::new(harness::Aligned(TripleBuffer::default()));
    harness::run(&[&|| measure(&shared.0), &|| draw(&shared.0)]);
}
