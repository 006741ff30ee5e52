//! Each CPU's last few timer samples, which say what is going on now.

use std::time::Duration;

use c2c_ebpf::layout::RECENT_SAMPLES;
use c2c_model::{Activity, Address, LineSize, Pid, RecentSample, Time};
use rustc_hash::FxHashMap;

/// A thread that was not sampled for this long is too idle to contend.
pub const ACTIVE: Duration = Duration::from_millis(200);
/// An older sample's thread has probably moved on.
const FRESH: Duration = Duration::from_millis(40);

/// The last few timer samples of every CPU, counted by line and by instruction.
pub struct RecentSamples {
    pub now: Time,
    /// The samples of active threads, one CPU after another.
    pub samples: Vec<RecentSample>,
    /// The fresh samples of the thread that each CPU was last seen running.
    pub running: Vec<RecentSample>,
    pub busy_cpus: usize,
    size: LineSize,
    on_lines: FxHashMap<(Pid, Address), u32>,
    at_instructions: FxHashMap<(Pid, Address), u32>,
}

impl RecentSamples {
    /// Counts the samples, none of which may be older than [`ACTIVE`].
    pub fn new(samples: Vec<RecentSample>, size: LineSize, now: Time) -> Self {
        let (mut on_lines, mut at_instructions) = (FxHashMap::default(), FxHashMap::default());
        for (sample, address) in samples.iter().filter_map(|it| Some((it, it.address?))) {
            *on_lines.entry((sample.pid, size.line_of(address))).or_default() += 1;
            *at_instructions.entry((sample.pid, sample.code)).or_default() += 1;
        }
        let rings = || samples.chunk_by(|a, b| a.cpu == b.cpu);
        let running = rings().flat_map(|ring| {
            let last = ring.iter().max_by_key(|sample| sample.time).map(|sample| sample.tid);
            ring.iter().filter(move |it| Some(it.tid) == last && now.since(it.time) < FRESH)
        });
        let (running, busy_cpus) = (running.copied().collect(), rings().count());
        Self { now, samples, running, busy_cpus, size, on_lines, at_instructions }
    }

    pub fn activity(&self, sample: &RecentSample, address: Address) -> Activity {
        let cpus = |counts: &FxHashMap<_, u32>, at| {
            f64::from(counts.get(&(sample.pid, at)).copied().unwrap_or(0)) / RECENT_SAMPLES as f64
        };
        Activity {
            line: cpus(&self.on_lines, self.size.line_of(address)),
            instruction: cpus(&self.at_instructions, sample.code),
        }
    }
}
