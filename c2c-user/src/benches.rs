//! Measures the time that user space needs for a large machine. `cargo xtask bench pipeline` runs
//! it.

#[path = "../../tests/support/stream.rs"]
mod stream;

use std::sync::Arc;
use std::time::{Duration, Instant};

use c2c_analysis::{Detail, Profile};
use c2c_ebpf::class::{Class, Op};
use c2c_model::*;
use c2c_names::{Names, Patience};
use c2c_views::{Display, Tables};
use fastrand::Rng;
use rustc_hash::FxHashMap;
use stream::{L1_LOAD, stream};

/// Returns one second of a machine's samples, as the kernel would have counted them.
fn simulated_second(second: u64, rng: &mut Rng) -> Batch {
    const CPUS: u16 = 128;
    const RATE: u64 = 8000;
    let time = Time(second * 1_000_000_000);
    let mut batch = Batch { time, ..Batch::default() };
    for cpu in 0..CPUS {
        let mut rows = FxHashMap::<_, u64>::default();
        for (ip, address, source) in (0..RATE).map(|_| stream(rng)) {
            batch.hardware.count(Class::of(source, Op::Other), true, 1);
            // One scattered sample in twenty is admitted too, as on a long run.
            if source != L1_LOAD || (address / 128).is_multiple_of(20) {
                *rows.entry((ip, address, source)).or_default() += 1;
            }
        }
        batch.rows.extend(rows.into_iter().map(|((ip, address, source), count)| SampleRow {
            pid: Pid(1),
            tid: Tid(cpu.into()),
            cpu: Cpu(cpu),
            first: time,
            last: time,
            code: Address(ip),
            stack: None,
            returns: None,
            count,
            in_parallel: 0,
            sampled: Sampled::Hardware {
                address: Address(address),
                class: Class::of(source, Op::Other),
                cycles: 100 * count,
                physical: None,
            },
        }));
    }
    batch
}

#[test]
#[ignore = "a benchmark"]
fn many_cpus() {
    let (mut rng, mut profile) = (Rng::with_seed(1), Profile::new(&Run::default()));
    let names = Names::new(Default::default());
    let run = Run { sources: vec![SampleSource::Pebs], ..Run::default() };
    let mut slowest = Duration::ZERO;
    for second in 1..=12 {
        let batch = simulated_second(second, &mut rng);
        let start = Instant::now();
        profile.add(&batch);
        profile.end_second();
        let (table, look_up) = (&mut NameTable::default(), &names.look_up(Patience::Nothing));
        let recent = profile.recent();
        let report = c2c_findings::report(&profile, &recent, &run, Detail::Live, table, look_up);
        assert_eq!(report.lines.len(), 40);
        drop(Tables::new(Arc::new(report), &Display::default()));
        slowest = slowest.max(start.elapsed());
    }
    let megabytes = c2c_sampling::own_memory_bytes() / 1_000_000;
    println!("128 CPUs at 8,000 Hz: the slowest second took {slowest:.0?}, in {megabytes} MB");
}
