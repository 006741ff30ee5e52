//! Verdicts beside the truth: what padding really gains on each workload.

mod score;
mod seen;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use score::{Advice, Score, Trial};
pub use seen::{Seen, profile};

use crate::shell::release_binary;
use crate::workloads::{Followed, Layout, Program, UNSEEN, WORKLOADS, Workload};

const GAIN_PAIRS: usize = 3;
/// The workload, its twin and the advised build are timed in turn, so many times.
const ADVICE_ROUNDS: usize = 5;
const GAIN_SECONDS: f64 = 0.2;
/// Padding speeds this one up several times, unless the host has both virtual CPUs on one core.
const CONTROL: &str = "counters-c";
const CONTROL_GAIN: f64 = 2.0;
/// A host that moves them nearer or further apart changes that gain by more than this factor.
const CONTROL_DRIFT: f64 = 1.5;
const CONTROL_SECONDS: f64 = 0.04;
const MAX_ATTEMPTS: usize = 5;

/// The flags of `cargo xtask accuracy`.
#[derive(clap::Args)]
pub struct Options {
    /// Workloads from tests/workloads/manifest.rs; by default, all that the model was developed on
    names: Vec<String>,
    /// Take those that were written after the model instead
    #[arg(long, conflicts_with = "names")]
    unseen: bool,
    /// Judge this c2c-live instead of a fresh release build
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

/// A workload, built as written and padded.
struct Built {
    workload: &'static Workload,
    program: Program,
    twin: Option<Program>,
}

pub fn run(options: &Options) -> Result<()> {
    let workloads: Vec<&Workload> = match options.names.as_slice() {
        [] => if options.unseen { UNSEEN } else { WORKLOADS }.iter().collect(),
        names => names.iter().map(|name| Workload::named(name)).collect::<Result<_>>()?,
    };
    let binary = options.binary.clone().map_or_else(release_binary, Ok)?;
    let built = workloads.into_iter().map(Built::new).collect::<Result<Vec<_>>>()?;
    let control = Built::new(Workload::named(CONTROL)?)?;
    let mut score = Score::begin();
    for case in &built {
        let _alone = alone()?;
        score.add(&case.try_under_control(&binary, &control)?);
    }
    score.conclude()
}

/// The lock that the live tests take, since neither can measure beside the other.
pub fn alone() -> Result<File> {
    let path = crate::lock::path();
    let lock = File::create(&path)?;
    if lock.try_lock().is_err() {
        eprintln!("waiting for {}, which this task locks by itself", path.display());
        lock.lock()?;
    }
    Ok(lock)
}

impl Built {
    fn new(workload: &'static Workload) -> Result<Self> {
        let twin = workload.has_twin().then(|| workload.build(Layout::Padded)).transpose()?;
        Ok(Self { workload, program: workload.build(Layout::AsWritten)?, twin })
    }

    /// The gain is measured just before the profile. Both are taken again, whatever they came to,
    /// unless the control shows the same contention before, between and after them.
    fn try_under_control(&self, binary: &Path, control: &Self) -> Result<Trial> {
        let contention = || control.gain(1, CONTROL_SECONDS).map(Option::unwrap_or_default);
        let mut attempts = 0;
        let (gain, seen, advice, is_controlled) = loop {
            attempts += 1;
            let (before, gain) = (contention()?, self.gain(GAIN_PAIRS, GAIN_SECONDS)?);
            let between = contention()?;
            let seen = profile(binary, self.workload, &self.program, "")?;
            let advice = self.follow(&seen)?;
            let mut gains = [before, between, contention()?];
            gains.sort_by(f64::total_cmp);
            let [least, _, most] = gains;
            let is_controlled = least >= CONTROL_GAIN && most <= CONTROL_DRIFT * least;
            if is_controlled || attempts == MAX_ATTEMPTS {
                break (gain, seen, advice, is_controlled);
            }
        };
        let twin = self.twin.as_ref().map(|twin| profile(binary, self.workload, twin, "-padded"));
        Ok(Trial {
            workload: self.workload,
            gain,
            seen,
            advice,
            twin: twin.transpose()?,
            is_controlled,
        })
    }

    fn follow(&self, seen: &Seen) -> Result<Advice> {
        let Some(twin) = &self.twin else { return Ok(Advice::NoLayout) };
        let advised = match self.workload.follow(&seen.snapshot)? {
            Followed::Built(program) => program,
            Followed::NoDeclaration => return Ok(Advice::NoDeclaration),
            Followed::NoLayout => return Ok(Advice::NoLayout),
        };
        let mut rates = [Vec::new(), Vec::new(), Vec::new()];
        for _ in 0..ADVICE_ROUNDS {
            for (program, rates) in [&self.program, twin, &advised].into_iter().zip(&mut rates) {
                rates.push(program.rate(GAIN_SECONDS)?);
            }
        }
        let [written, fixed, advised] = rates.map(|mut rates| {
            rates.sort_by(f64::total_cmp);
            rates[ADVICE_ROUNDS / 2]
        });
        Ok(Advice::Followed { gain: advised / written, of_the_fix: fixed / written })
    }

    /// The twin's rate over the workload's: the median of some alternating runs.
    fn gain(&self, pairs: usize, seconds: f64) -> Result<Option<f64>> {
        let Some(twin) = &self.twin else { return Ok(None) };
        let pair = |_| Ok(twin.rate(seconds)? / self.program.rate(seconds)?);
        let mut ratios = (0..pairs).map(pair).collect::<Result<Vec<f64>>>()?;
        ratios.sort_by(f64::total_cmp);
        Ok(Some(ratios[pairs / 2]))
    }
}
