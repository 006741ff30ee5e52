//! Verdicts beside the truth: what padding really gains on each workload.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell::{as_root, release_binary, target_dir};
use crate::workloads::{Expect, Layout, Program, WORKLOADS, Workload};

/// Padded rate over unpadded rate, from which a case has to be found.
const WORTH_FINDING: f64 = 1.10;
const FOUND_GOAL_PERCENT: f64 = 95.0;
const BLAME_LIMIT_PERCENT: f64 = 2.0;
const GAIN_PAIRS: usize = 5;
const GAIN_SECONDS: f64 = 0.3;

#[derive(clap::Args)]
pub struct Options {
    /// Workloads from tests/workloads/manifest.rs; all of them by default
    names: Vec<String>,
    /// Take the gains from the last run that measured them
    #[arg(long)]
    reuse_gains: bool,
    /// Measure the gains, and profile nothing
    #[arg(long, conflicts_with_all = ["reuse_gains", "binary"])]
    gains_only: bool,
    /// Judge this c2c-live instead of a fresh release build
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let workloads: Vec<&Workload> = match options.names.as_slice() {
        [] => WORKLOADS.iter().collect(),
        names => names.iter().map(|name| Workload::named(name)).collect::<Result<_>>()?,
    };
    let binary = match &options.binary {
        None if !options.gains_only => Some(release_binary()?),
        given => given.clone(),
    };
    let mut built = Vec::new();
    for workload in workloads {
        let twin = workload.has_twin().then(|| workload.build(Layout::Padded)).transpose()?;
        built.push((workload, workload.build(Layout::AsWritten)?, twin));
    }
    let mut score = Score::default();
    println!(
        "| {:18} |  Gain | {:13} | Time | False | Unconfirmed | Twin | Result |",
        "Workload", "Verdict"
    );
    println!("|---|--:|---|--:|--:|--:|--:|---|");
    for (workload, program, twin) in built {
        let _alone = alone()?;
        let gain = twin.as_ref().map(|twin| gain(workload, &program, twin, options.reuse_gains));
        let gain = gain.transpose()?;
        let gain_text = gain.map_or("-".into(), |gain| format!("{gain:.2}x"));
        print!("| {:18} | {gain_text:>5} |", workload.name);
        if let Some(binary) = &binary {
            let seen = profile(binary, workload, &program, "")?;
            let twin = twin.map(|twin| profile(binary, workload, &twin, "-padded")).transpose()?;
            let result = score.judge(workload, gain, &seen, twin.as_ref());
            let twin = twin.map_or("-".into(), |twin| twin.blame());
            print!(
                " {:13} | {:3.0}% | {:4.1}% | {:10.1}% | {twin:>4} | {result} |",
                seen.verdict, seen.time, seen.false_sharing, seen.unconfirmed
            );
        }
        println!();
    }
    if binary.is_some() { score.conclude() } else { Ok(()) }
}

/// The lock that the live tests take, since neither can measure beside the other.
pub fn alone() -> Result<File> {
    let user = fs::metadata("/proc/self")?.uid();
    let path = std::env::temp_dir().join(format!("c2c-live-tests-{user}.lock"));
    let lock = File::create(&path)?;
    if lock.try_lock().is_err() {
        eprintln!("waiting for {}, which this task locks by itself", path.display());
        lock.lock()?;
    }
    Ok(lock)
}

fn results() -> Result<PathBuf> {
    let directory = target_dir().join("accuracy");
    fs::create_dir_all(&directory)?;
    Ok(directory)
}

/// The median over alternating runs.
fn gain(workload: &Workload, program: &Program, twin: &Program, reuse: bool) -> Result<f64> {
    let path = results()?.join("gains.json");
    let mut gains: BTreeMap<String, f64> = match fs::read(&path) {
        Ok(saved) => serde_json::from_slice(&saved).context("target/accuracy/gains.json")?,
        Err(_) => BTreeMap::new(),
    };
    if let Some(&gain) = gains.get(workload.name).filter(|_| reuse) {
        return Ok(gain);
    }
    let pair = |_| Ok(twin.rate(GAIN_SECONDS)? / program.rate(GAIN_SECONDS)?);
    let mut ratios = (0..GAIN_PAIRS).map(pair).collect::<Result<Vec<f64>>>()?;
    ratios.sort_by(f64::total_cmp);
    let median = ratios[GAIN_PAIRS / 2];
    gains.insert(workload.name.into(), median);
    fs::write(path, serde_json::to_vec_pretty(&gains)?)?;
    Ok(median)
}

/// What one profile said. Shares are percentages of CPU time, summed over findings.
pub struct Seen {
    /// Of the worst finding.
    pub verdict: String,
    names_false_sharing: bool,
    pub time: f64,
    false_sharing: f64,
    unconfirmed: f64,
}

impl Seen {
    pub fn in_snapshot(snapshot: &Value) -> Result<Self> {
        let findings = snapshot["findings"].as_array().context("a snapshot without findings")?;
        let total = |verdicts: &[&str], share: &str| {
            let chosen = findings.iter().filter(|f| verdicts.iter().any(|v| f["verdict"] == *v));
            chosen.filter_map(|finding| finding[share].as_f64()).fold(0.0, |sum, share| sum + share)
        };
        let guilty = ["false-sharing", "mixed"];
        let nothing = if snapshot["blind"].is_null() { "none" } else { "blind" };
        Ok(Self {
            verdict: snapshot["findings"][0]["verdict"].as_str().unwrap_or(nothing).into(),
            names_false_sharing: findings.iter().any(|f| guilty.iter().any(|v| f["verdict"] == *v)),
            time: total(&["false-sharing", "mixed", "true-sharing", "unconfirmed"], "time_percent"),
            false_sharing: total(&guilty, "false_percent"),
            unconfirmed: total(&["unconfirmed"], "time_percent"),
        })
    }

    fn blame(&self) -> String {
        match self.unconfirmed {
            0.0 => format!("{:.1}%", self.false_sharing),
            unconfirmed => format!("{:.1}% ({unconfirmed:.1}% unconfirmed)", self.false_sharing),
        }
    }
}

pub fn profile(
    binary: &Path,
    workload: &Workload,
    program: &Program,
    suffix: &str,
) -> Result<Seen> {
    let mut command = as_root(binary)?;
    command.args(["--json", "--"]).args(program.command_line(workload.seconds));
    let output = command.output().with_context(|| format!("cannot start {}", binary.display()))?;
    let snapshot: Value = serde_json::from_slice(&output.stdout).with_context(|| {
        format!("{command:?} printed no snapshot:\n{}", String::from_utf8_lossy(&output.stderr))
    })?;
    fs::write(results()?.join(format!("{}{suffix}.json", workload.name)), &output.stdout)?;
    Seen::in_snapshot(&snapshot)
}

#[derive(Default)]
struct Score {
    worth_finding: usize,
    missed: Vec<String>,
    innocent: usize,
    blamed: Vec<String>,
}

impl Score {
    /// Counts a workload and its twin, and returns the result in words.
    fn judge(
        &mut self,
        case: &Workload,
        gain: Option<f64>,
        seen: &Seen,
        twin: Option<&Seen>,
    ) -> String {
        let mut result = match (case.expect, seen.names_false_sharing) {
            (Expect::TrueSharing(reason) | Expect::Innocent(reason), _) => {
                let verdict =
                    if self.blames(seen, case.name.into()) { "BLAMED" } else { "cleared" };
                format!("{verdict}: {reason}")
            }
            (_, found) if gain.is_some_and(|gain| gain < WORTH_FINDING) => {
                format!("{}, but gains little", if found { "found" } else { "not found" })
            }
            (_, found) => {
                self.worth_finding += 1;
                self.missed.extend((!found).then(|| case.name.into()));
                if found { "found" } else { "MISSED" }.into()
            }
        };
        if twin.is_some_and(|twin| self.blames(twin, format!("the twin of {}", case.name))) {
            result += "; TWIN BLAMED";
        }
        result
    }

    fn blames(&mut self, seen: &Seen, name: String) -> bool {
        let blamed = seen.false_sharing > BLAME_LIMIT_PERCENT;
        self.innocent += 1;
        self.blamed.extend(blamed.then_some(name));
        blamed
    }

    fn conclude(&self) -> Result<()> {
        let list =
            |names: &[String]| if names.is_empty() { "none".into() } else { names.join(", ") };
        let found = self.worth_finding - self.missed.len();
        println!(
            "\nFound {found} of the {} cases that gain {WORTH_FINDING:.2}x or more \
             (goal: {FOUND_GOAL_PERCENT}%). Missed: {}.",
            self.worth_finding,
            list(&self.missed)
        );
        println!(
            "Blamed {} of {} innocent programs and twins for over {BLAME_LIMIT_PERCENT}% of their \
             time (goal: none): {}.",
            self.blamed.len(),
            self.innocent,
            list(&self.blamed)
        );
        println!("The snapshots are in {}.", results()?.display());
        let enough = found as f64 * 100.0 >= self.worth_finding as f64 * FOUND_GOAL_PERCENT;
        ensure!(enough && self.blamed.is_empty(), "a goal is not met");
        Ok(())
    }
}
