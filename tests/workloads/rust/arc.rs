//! An `Arc` keeps its counts beside its data. One thread clones it for each task, and another only
//! reads the data.

mod harness;

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

#[cfg_attr(padded, repr(align(128)))]
struct Settings {
    seed: AtomicU64,
}

fn hash_keys(settings: &Settings) -> u64 {
    let mut key = 0;
    harness::repeat(|| key = harness::compute(key ^ settings.seed.load(Ordering::Relaxed), 6))
}

fn spawn_tasks(settings: &Arc<Settings>) -> u64 {
    let mut task = 0;
    harness::repeat(|| {
        let _held = black_box(Arc::clone(settings));
        task = harness::compute(task, 16);
    })
}

fn main() {
    // The counts come just before the data: take a block in which no line ends between them.
    let blocks: Vec<_> = (0..8).map(|seed| Arc::new(Settings { seed: seed.into() })).collect();
    let settings = blocks.iter().max_by_key(|block| Arc::as_ptr(block).addr() % 64).unwrap();
    harness::run(&[&|| hash_keys(settings), &|| spawn_tasks(settings)]);
}
