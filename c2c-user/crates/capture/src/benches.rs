//! Run by `cargo xtask bench pipeline`. They print their figures, and assert only that they
//! measured what they meant to.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use c2c_ebpf::layout::{RowKey, RowValue};
use c2c_model::*;
use fastrand::Rng;

use super::rig::*;
use super::stream::*;

/// A sample of `perf c2c record`: header, ip, ids, time, address, id, CPU, period, weight, source
/// and physical address.
const PERF_SAMPLE_BYTES: u64 = 88;

#[test]
#[ignore = "a benchmark"]
fn bpf_time() {
    const CALLS: u32 = 40_000;
    const ROUNDS: usize = 25;
    let Some(mut rig) = Rig::new(|_| ()) else { return };
    stay_on_this_cpu();
    // mov rax, [rdi]; lock inc qword [rax]
    let mut code = vec![0x90u8; 1024];
    code[505..512].copy_from_slice(&[0x48, 0x8b, 0x07, 0xf0, 0x48, 0xff, 0x00]);
    let ip = code.as_ptr() as u64 + 512;
    rig.injector().timer(ip, 0x1000);
    rig.counts.recipes.learn().unwrap();

    let mut rng = Rng::with_seed(1);
    let mut micros_of = |call: &dyn Fn(&Injector, &mut Rng)| {
        rig.counts.drain(&Processes::default()).unwrap();
        let (inject, start) = (rig.injector(), Instant::now());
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

/// The CPU is part of every key, so one CPU's stream stands for each of eight.
#[test]
#[ignore = "a benchmark"]
fn bytes_crossing() {
    const SECONDS: u64 = 30;
    for rate in [4000, 40_000] {
        let Some(mut rig) = Rig::new(|_| ()) else { return };
        stay_on_this_cpu();
        let (mut rng, mut entries, mut counted) = (Rng::with_seed(1), 0.0, 0);
        for _ in 0..SECONDS {
            for (ip, address, source) in (0..rate).map(|_| stream(&mut rng)) {
                rig.injector().hardware(ip, address, source, 100);
            }
            counted += rig.counts.drain(&Processes::default()).unwrap().hardware.records;
            entries += rig.counts.fullness * f64::from(rig.capacity.rows);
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

/// The worst case: a thread that uses up the hits of all four words, the sampled one last.
#[test]
#[ignore = "a benchmark"]
fn window_stall() {
    #[repr(align(64))]
    struct Line([AtomicU64; 8]);
    let Some(mut rig) = Rig::new(|_| ()) else { return };
    let (line, stop) = (Line(Default::default()), AtomicBool::new(false));
    let (sender, tid) = std::sync::mpsc::channel();
    let mut stalls: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            sender.send(Tid(nix::unistd::gettid().as_raw() as u32)).unwrap();
            while !stop.load(Relaxed) {
                line.0.iter().for_each(|word| word.store(1, Relaxed));
            }
        });
        let (tid, line) = (tid.recv().unwrap(), Address((&raw const line) as u64));
        let stall = |_| {
            let hits = rig.watch(tid, line, &[0, 1, 2, 3], WINDOW).ok()?;
            let span = Duration::from_nanos(hits.last()?.time - hits.first()?.time);
            Some(span + span / hits.len() as u32)
        };
        let stalls = (0..1000).filter_map(stall).collect();
        stop.store(true, Relaxed);
        stalls
    });
    stalls.sort();
    let at = |percent: usize| stalls[(stalls.len() - 1) * percent / 100];
    println!(
        "stall of the worst window: median {:?}, 99th percentile {:?}, longest {:?}",
        at(50),
        at(99),
        at(100)
    );
}
