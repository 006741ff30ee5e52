//! Benchmarks that `cargo xtask bench pipeline` runs. They print their figures, and assert only
//! that they measured what they meant to.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use c2c_ebpf::layout::{RowKey, RowValue};
use c2c_model::*;
use fastrand::Rng;

use super::harness::*;
use super::stream::*;

/// The size of a sample of `perf c2c record`: header, ip, ids, time, address, id, CPU, period,
/// weight, source and physical address.
const PERF_SAMPLE_BYTES: u64 = 88;

#[test]
#[ignore = "a benchmark"]
fn bpf_time() {
    const CALLS: u32 = 40_000;
    const ROUNDS: usize = 25;
    let Some(mut harness) = Harness::new(|_| ()) else { return };
    stay_on_this_cpu();
    // mov rax, [rdi]; lock inc qword [rax]
    let mut code = vec![0x90u8; 1024];
    code[505..512].copy_from_slice(&[0x48, 0x8b, 0x07, 0xf0, 0x48, 0xff, 0x00]);
    let ip = code.as_ptr() as u64 + 512;
    harness.injector().timer(ip, 0x1000);
    harness.counts.recipes.learn().unwrap();

    let mut rng = Rng::with_seed(1);
    let mut micros_of = |call: &dyn Fn(&Injector, &mut Rng)| {
        drain(&mut harness.counts);
        let (inject, start) = (harness.injector(), Instant::now());
        (0..CALLS).for_each(|_| call(&inject, &mut rng));
        start.elapsed().as_secs_f64() * 1e6 / f64::from(CALLS)
    };
    // A VM's speed drifts by more than a program takes, so each round has a baseline of its own.
    let mut rounds = [(); ROUNDS].map(|()| {
        let timer = micros_of(&|inject, rng| inject.timer(ip, 0x1000 + 8 * rng.u64(..4096)));
        let empty = micros_of(&|inject, _| inject.nothing());
        let hardware = micros_of(&|inject, rng| {
            let (ip, address, source) = stream(rng);
            inject.hardware(ip, address, source, 100);
        });
        [timer - empty, hardware - empty, empty]
    });
    let [timer, hardware, empty] = [0, 1, 2].map(|column| {
        rounds.sort_by(|a, b| a[column].total_cmp(&b[column]));
        rounds[ROUNDS / 2][column]
    });
    println!(
        "BPF time: timer {timer:.2} µs, hardware {hardware:.2} µs, \
        beside {empty:.2} µs for an empty call"
    );
}

/// Measures the bytes that leave the kernel for each CPU. The CPU is part of every key, so one
/// CPU's stream stands for them all.
#[test]
#[ignore = "a benchmark"]
fn bytes_crossing() {
    const SECONDS: u64 = 30;
    for rate in [4000, 40_000] {
        let Some(mut harness) = Harness::new(|_| ()) else { return };
        stay_on_this_cpu();
        let (mut rng, mut entries, mut counted) = (Rng::with_seed(1), 0.0, 0);
        for _ in 0..SECONDS {
            for (ip, address, source) in (0..rate).map(|_| stream(&mut rng)) {
                harness.injector().hardware(ip, address, source, 100);
            }
            counted += drain(&mut harness.counts).hardware.records;
            entries += harness.counts.fullness * f64::from(harness.capacity.rows);
        }
        assert_eq!(counted, rate * SECONDS);
        let ours = entries as u64 * (size_of::<RowKey>() + size_of::<RowValue>()) as u64 / SECONDS;
        let perf = rate * PERF_SAMPLE_BYTES;
        println!(
            "bytes a second and CPU at {rate} Hz: {ours}, beside perf's {perf} ({:.1} times fewer)",
            perf as f64 / ours as f64
        );
    }
}

/// Measures the worst case: a thread that uses up the hits of all four words, the sampled one last.
#[test]
#[ignore = "a benchmark"]
fn window_stall() {
    let Some(mut harness) = Harness::new(|_| ()) else { return };
    let store_to_all = |line: &TestLine| line.0.iter().for_each(|word| word.store(1, Relaxed));
    let mut stalls: Vec<_> = beside_a_writer(store_to_all, |tid, line| {
        let stall = |_| {
            let hits = harness.watch(tid, line, &[0, 1, 2, 3], WINDOW).ok()?;
            let span = Duration::from_nanos(hits.last()?.time - hits.first()?.time);
            Some(span + span / hits.len() as u32)
        };
        (0..1000).filter_map(stall).collect()
    });
    stalls.sort();
    let [median, p99, longest] = [50, 99, 100].map(|it| stalls[(stalls.len() - 1) * it / 100]);
    println!(
        "stall of the worst window: median {median:?}, 99th percentile {p99:?}, longest {longest:?}"
    );
}
