//! Times `c2c-live report` beside `perf c2c report`, on a generated stream of samples.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::shell::target_dir;
use crate::writer::{INTEL, Mapping, Records, Sample};

const PID: u32 = 100;
const CODE: u64 = 0x40_0000;
const HOT: u64 = 0x1000_0000;
const SCATTERED: u64 = 0x2000_0000;
const SCATTERED_BYTES: u64 = 32 << 20;
/// The data sources of an L1 hit, a store that hits and a store that misses.
const QUIET: [u64; 3] = [0x10268100142, 0x1e05080144, 0x1e05080184];
/// The same, and a local and a remote HITM.
const CONTENDED: [u64; 5] = [QUIET[0], QUIET[1], QUIET[2], 0x10668800842, 0x13668800042];
const RUNS: usize = 5;

struct RunCost {
    /// The times of the fastest, the median and the slowest run.
    seconds: [f64; 3],
    megabytes: f64,
}

pub fn run(binary: &Path) -> Result<()> {
    let file = target_dir().join("bench.data");
    let ours = |samples| {
        INTEL.write(&file, &[], |records| stream(records, samples))?;
        // Or else the kernel writes the file to disk during the timed runs.
        File::open(&file)?.sync_all()?;
        measure(binary, &["report"], &file, RUNS)
    };
    let million = ours(1_000_000)?;
    let perf = measure("perf".as_ref(), &["c2c", "report"], &file, 3)?;
    // perf would need ten times the memory.
    let ten_million = ours(10_000_000)?;
    std::fs::remove_file(&file)?;

    for (title, RunCost { seconds: [least, median, most], megabytes }) in [
        ("perf c2c report, 1 million samples", &perf),
        ("c2c-live report, 1 million samples", &million),
        ("c2c-live report, 10 million samples", &ten_million),
    ] {
        println!("{title:38}{median:7.3} s ({least:.3} to {most:.3}) {megabytes:7.1} MB");
    }
    let ratios =
        |a: &RunCost, b: &RunCost| (a.seconds[1] / b.seconds[1], a.megabytes / b.megabytes);
    let (time, memory) = ratios(&perf, &million);
    println!("perf takes {time:.0} times as long, and {memory:.0} times the memory");
    let (time, memory) = ratios(&ten_million, &million);
    println!(
        "ten times the samples take {time:.1} times as long, and {memory:.2} times the memory"
    );
    Ok(())
}

/// Writes samples, of which one in five is on one of 40 lines, at any of 8 offsets, 12 instructions
/// and 8 CPUs.
fn stream(records: &mut Records, samples: u64) -> io::Result<()> {
    let heap =
        Mapping { start: HOT, bytes: 1 << 20, offset: 0, name: "//anon", inode: 0, mode: "rw-p" };
    records.name(PID, PID, "server")?;
    records
        .map(PID, Mapping { start: CODE, name: "/gone/server", inode: 1, mode: "r-xp", ..heap })?;
    records.map(PID, heap)?;
    records.map(PID, Mapping { start: SCATTERED, bytes: SCATTERED_BYTES, ..heap })?;
    let mut rng = fastrand::Rng::with_seed(1);
    (0..samples).try_for_each(|_| {
        let (address, data_src) = match rng.u8(..5) {
            0 => (HOT + 64 * rng.u64(..40) + 8 * rng.u64(..8), CONTENDED[rng.usize(..5)]),
            _ => (SCATTERED + 8 * rng.u64(..SCATTERED_BYTES / 8), QUIET[rng.usize(..3)]),
        };
        let (cpu, code, cycles) = (rng.u32(..8), CODE + 16 * rng.u64(..12), rng.u64(30..900));
        let who = Sample { pid: PID, tid: PID + cpu, cpu, ..Sample::default() };
        records.sample(Sample { code, address, physical: address, data_src, cycles, ..who })
    })
}

/// Runs a report several times, and returns its times and its peak resident size.
fn measure(program: &Path, words: &[&str], file: &Path, runs: usize) -> Result<RunCost> {
    let (mut seconds, mut megabytes) = (Vec::new(), 0f64);
    for _ in 0..runs {
        let mut command = Command::new("time");
        command.args(["--format", "%M"]).arg(program).args(words);
        command.args(["--stdio", "--no-source", "-i"]).arg(file).stdout(Stdio::null());
        let start = Instant::now();
        let output = command.output().context("cannot start GNU time; is it installed?")?;
        seconds.push(start.elapsed().as_secs_f64());
        let messages = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{command:?} failed: {messages}");
        let kibibytes: f64 = messages.lines().last().unwrap_or_default().parse()?;
        megabytes = megabytes.max(kibibytes * 1024.0 / 1e6);
    }
    seconds.sort_by(f64::total_cmp);
    Ok(RunCost { seconds: [0, runs / 2, runs - 1].map(|run| seconds[run]), megabytes })
}
