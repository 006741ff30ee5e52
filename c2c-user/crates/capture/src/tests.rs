use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use c2c_model::*;

use super::harness::*;
use super::stream::*;

const IP: u64 = 0x40_1000;

fn samples(on_lines: u64, not_admitted: u64, unresolved: u64, lost: u64) -> Samples {
    let total = on_lines + not_admitted + unresolved + lost;
    Samples { total, on_lines, not_admitted, unresolved, lost }
}

/// Returns each row's address, count and cycles.
fn hardware_rows(batch: &Batch) -> Vec<(u64, u64, u64)> {
    let row = |row: &c2c_model::SampleRow| match row.sampled {
        Sampled::Hardware { address, cycles, .. } => (address.0, row.count, cycles),
        other => panic!("{other:?}"),
    };
    let mut rows: Vec<_> = batch.rows.iter().map(row).collect();
    rows.sort();
    rows
}

#[test]
fn hardware_samples_are_counted_exactly_from_their_admission() {
    let Some(mut harness) = Harness::new(|_| ()) else { return };
    stay_on_this_cpu();
    let inject = harness.injector();
    (0..400).for_each(|_| inject.hardware(IP, 0x1000, LOCAL_HITM, 90));
    (0..200).for_each(|_| inject.hardware(IP, 0x1008, REMOTE_HITM, 300));
    // The other half of the pair came in with the first HITM.
    inject.hardware(IP, 0x1040, L1_STORE, 0);
    // A line without a HITM comes in at its second sample, and one seen once never does.
    (0..5).for_each(|_| inject.hardware(IP, 0x2000, L1_LOAD, 40));
    (0..1000).for_each(|pair| inject.hardware(IP, 0x10_0000 + 128 * pair, L1_LOAD, 40));
    (0..7).for_each(|_| inject.hardware(IP, 0, L1_LOAD, 0));

    let batch = drain(&mut harness.counts);
    let rows = [(0x1000, 400, 36_000), (0x1008, 200, 60_000), (0x1040, 1, 0), (0x2000, 4, 160)];
    assert_eq!(hardware_rows(&batch), rows);
    assert_eq!(batch.hardware_samples, samples(605, 1001, 7, 0));
    let counters = batch.hardware;
    assert_eq!((counters.lcl_hitm, counters.rmt_hitm, counters.st_l1hit), (400, 200, 1));
    assert_eq!((counters.loads, counters.ld_l1hit, counters.ld_noadrs), (1612, 1005, 7));
    assert_eq!(drain(&mut harness.counts).hardware_samples, Samples::default());
}

#[test]
fn a_stalled_reader_and_full_maps_lose_samples_but_not_their_count() {
    let Some(mut harness) = Harness::new(|capacity| (capacity.rows, capacity.admitted) = (100, 50))
    else {
        return;
    };
    (0..1000).for_each(|pair| harness.injector().hardware(IP, 0x1000 + 128 * pair, LOCAL_HITM, 1));
    assert_eq!(drain(&mut harness.counts).hardware_samples, samples(100, 0, 0, 900));
    assert!(harness.counts.readmitted);

    harness.injector().hardware(IP, 0x1000, LOCAL_HITM, 1);
    assert_eq!(drain(&mut harness.counts).hardware_samples, samples(1, 0, 0, 0));
}

#[test]
fn draining_while_samples_arrive_loses_none() {
    let Some(mut harness) = Harness::new(|_| ()) else { return };
    let (inject, counts) = harness.split();
    let (stop, mut counted) = (AtomicBool::new(false), 0);
    let injected = std::thread::scope(|scope| {
        let injector = scope.spawn(|| {
            let until_stopped = (0..).take_while(|_| !stop.load(Relaxed));
            until_stopped.map(|n| inject.hardware(IP, 0x1000 + n % 4096, LOCAL_HITM, 1)).count()
        });
        counted += (0..20).map(|_| drain(counts).hardware.lcl_hitm).sum::<u64>();
        stop.store(true, Relaxed);
        injector.join().unwrap()
    });
    assert_eq!(counted + drain(counts).hardware.lcl_hitm, injected as u64);
}

#[test]
fn timer_samples_follow_the_code_that_is_there_now() {
    let Some(mut harness) = Harness::new(|_| ()) else { return };
    stay_on_this_cpu();
    let mut code = vec![0x90u8; 1024];
    let ip = code.as_ptr() as u64 + 512;
    let cell = 0x5000u64;
    let mut sample = |instructions: &[u8], register| {
        code[512 - instructions.len()..512].copy_from_slice(instructions);
        std::hint::black_box(&code);
        (0..2).for_each(|_| harness.injector().timer(ip, register));
        assert_eq!(harness.counts.recipes.learn().unwrap(), 1);
        (0..3).for_each(|_| harness.injector().timer(ip, register));
        let mut batch = drain(&mut harness.counts);
        assert_eq!(batch.timer_samples, samples(3, 0, 2, 0));
        batch.rows.sort_by_key(|row| row.count);
        let (early, resolved) = (&batch.rows[0], &batch.rows[1]);
        assert_eq!((early.sampled, early.code), (Sampled::Early, resolved.code));
        resolved.sampled
    };
    let access = |address, size, kind| {
        Sampled::Access(Operand { address: Address(address), size, kind, is_atomic: false })
    };

    // mov [rdi+8], ecx
    assert_eq!(sample(&[0x89, 0x4f, 0x08], 0x1000), access(0x1008, 4, AccessKind::Store));
    // mov rax, [rdi]; mov rax, [rax+16]
    let replayed = sample(&[0x48, 0x8b, 0x07, 0x48, 0x8b, 0x40, 0x10], (&raw const cell) as u64);
    assert_eq!(replayed, access(cell + 16, 8, AccessKind::Load));
}

/// The window stays open for 200 of its usual deadlines, as if the profiler had been stopped.
#[test]
fn the_kernel_holds_a_watchpoint_to_its_hit_limit() {
    let Some(mut harness) = Harness::new(|_| ()) else { return };
    let add_to_one = |line: &TestLine| _ = line.0[1].fetch_add(1, Relaxed);
    let hits = beside_a_writer(add_to_one, |tid, line| {
        // The hot word is first its group's leader, and then a member.
        [&[1, 0][..], &[0, 1, 2, 3]]
            .map(|it| harness.watch(tid, line, it, Duration::from_millis(200)))
    });
    assert_eq!(hits.map(|hits| hits.unwrap().len()), [usize::from(MIN_HITS); 2]);
}
