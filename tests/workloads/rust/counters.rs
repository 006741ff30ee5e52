//! A pipeline's counters: one thread raises `parsed`, another `written`.

mod harness;

use std::sync::atomic::{AtomicU64, Ordering};

#[repr(C, align(128))]
struct Progress {
    parsed: AtomicU64,
    #[cfg(padded)]
    padding: [u8; 120],
    written: AtomicU64,
}

static PROGRESS: Progress = Progress {
    parsed: AtomicU64::new(0),
    #[cfg(padded)]
    padding: [0; 120],
    written: AtomicU64::new(0),
};

fn parse_records() -> u64 {
    let mut record = 0;
    harness::repeat(|| {
        record = harness::compute(record, 4);
        PROGRESS.parsed.fetch_add(1, Ordering::Relaxed);
    })
}

fn write_records() -> u64 {
    let mut record = 1;
    harness::repeat(|| {
        record = harness::compute(record, 4);
        PROGRESS.written.fetch_add(1, Ordering::Relaxed);
    })
}

fn main() {
    harness::run(&[&parse_records, &write_records]);
    std::hint::black_box(&PROGRESS);
}
