//! The table of results, and the goals that they are held to.

use anyhow::{Result, ensure};

use super::seen::{GATE_PERCENT, Seen, results};
use crate::workloads::{Expect, Workload};

/// A case has to be found if padding speeds it up by the first factor, and to trip the gate if by
/// the second.
const WORTH_FINDING: f64 = 1.1;
const WORTH_FAILING: f64 = 1.5;
const FOUND_GOAL: f64 = 0.95;
const BLAME_LIMIT_PERCENT: f64 = 2.0;
const ERROR_GOAL_POINTS: f64 = 10.0;
const INTERVAL_GOAL: f64 = 0.8;
/// An advised layout has to win this share of what the written fix wins.
const ADVICE_GOAL: f64 = 0.8;

/// All that was measured of one workload.
pub struct Trial {
    pub workload: &'static Workload,
    pub gain: Option<f64>,
    pub seen: Seen,
    pub advice: Advice,
    pub twin: Option<Seen>,
    /// Whether the control showed the same contention all along.
    pub is_controlled: bool,
}

/// What came of following the advice.
pub enum Advice {
    /// The advised build's rate over the workload's, and the same for the twin, from one series.
    Followed {
        gain: f64,
        of_the_fix: f64,
    },
    NoDeclaration,
    NoLayout,
}

/// How many were tried for one goal, and which of them fell short.
#[derive(Default)]
struct Tally {
    tried: usize,
    failed: Vec<String>,
}

/// The results so far, for each goal.
#[derive(Default)]
pub struct Score {
    found: Tally,
    not_misled: Tally,
    classified: Tally,
    cleared: Tally,
    tripped: Tally,
    held: Tally,
    cured: Tally,
    /// How far each estimate is from the measured saving, in percentage points.
    errors: Vec<f64>,
}

impl Tally {
    /// Returns `word` if it fell short.
    fn add(&mut self, name: &str, passed: bool, word: &'static str) -> Option<&'static str> {
        self.tried += 1;
        self.failed.extend((!passed).then(|| name.into()));
        (!passed).then_some(word)
    }

    fn report(&self, what: &str, goal: f64) -> bool {
        let passed = self.tried - self.failed.len();
        let list = if self.failed.is_empty() {
            String::new()
        } else {
            format!(" Not: {}.", self.failed.join(", "))
        };
        println!("{what}: {passed} of {} (goal: {:.0}%).{list}", self.tried, 100.0 * goal);
        passed as f64 >= goal * self.tried as f64
    }
}

impl Score {
    pub fn begin() -> Self {
        println!(
            "| {:18} |  Gain | Saving | {:13} | False, and its interval | Time | Twin | Advice | Faults |",
            "Workload", "Verdict"
        );
        println!("|---|--:|--:|---|--:|--:|--:|--:|---|");
        Self::default()
    }

    pub fn add(&mut self, Trial { workload, gain, seen, advice, twin, is_controlled }: &Trial) {
        let name = workload.name;
        let is_clear = |seen: &Seen| seen.false_sharing <= BLAME_LIMIT_PERCENT;
        let mut faults = Vec::from_iter((!is_controlled).then_some("the control was unsteady"));
        if let Expect::TrueSharing(_) | Expect::Innocent(_) = workload.expect {
            faults.extend(self.cleared.add(name, is_clear(seen), "BLAMED"));
        }
        if let Some(twin) = twin {
            faults.extend(self.cleared.add(
                &format!("the twin of {name}"),
                is_clear(twin),
                "TWIN BLAMED",
            ));
        }
        // A workload that was not found at all counts against another goal.
        let has_verdict = workload.expect.verdict().filter(|_| seen.time > seen.unconfirmed);
        let is_right = has_verdict.map(|right| seen.verdict == right);
        faults.extend(is_right.and_then(|it| self.classified.add(name, it, "OTHER VERDICT")));
        let saving = gain.map(|gain| 100.0 * workload.counted_share * (1.0 - 1.0 / gain).max(0.0));
        let [low, high] = seen.interval;
        if let Some(saving) = saving {
            self.errors.push((seen.false_sharing - saving).abs());
            faults.extend(self.held.add(name, (low..=high).contains(&saving), "outside"));
        }
        if *gain >= Some(WORTH_FINDING) {
            let misleads = !seen.names_false_sharing && seen.verdict == "true-sharing";
            faults.extend(self.found.add(name, seen.names_false_sharing, "MISSED"));
            faults.extend(self.not_misled.add(name, !misleads, "WRONG"));
        }
        if *gain >= Some(WORTH_FAILING) {
            faults.extend(self.tripped.add(name, seen.tripped_the_gate, "PASSED"));
        }
        let won = match *advice {
            Advice::Followed { gain, of_the_fix } if of_the_fix >= WORTH_FINDING => {
                Some((gain - 1.0) / (of_the_fix - 1.0))
            }
            _ => None,
        };
        faults.extend(won.and_then(|won| self.cured.add(name, won >= ADVICE_GOAL, "HALF CURED")));
        faults.extend(matches!(advice, Advice::NoDeclaration).then_some("no declaration to edit"));
        let unconfirmed: f64 =
            [Some(seen), twin.as_ref()].iter().flatten().map(|it| it.unconfirmed).sum();
        faults.extend((unconfirmed > BLAME_LIMIT_PERCENT).then_some("unconfirmed"));
        let cell = |number: Option<f64>, digits: usize, unit| {
            number.map_or("-".into(), |number| format!("{number:.digits$}{unit}"))
        };
        println!(
            "| {name:18} | {:>5} | {:>6} | {:13} | {:>23} | {:3.0}% | {:>4} | {:>6} | {} |",
            cell(*gain, 2, "x"),
            cell(saving, 0, "%"),
            seen.verdict,
            format!("{:.1}% ({low:.0} to {high:.0})", seen.false_sharing),
            seen.time,
            cell(twin.as_ref().map(|twin| twin.false_sharing), 1, "%"),
            cell(won.map(|won| 100.0 * won), 0, "%"),
            faults.join(", ")
        );
    }

    pub fn conclude(mut self) -> Result<()> {
        println!();
        let met = [
            self.found.report(&format!("Found, of those that gain {WORTH_FINDING}x"), FOUND_GOAL),
            self.not_misled.report("Of those, not told that padding will not help", 1.0),
            self.classified.report("Of all that were found, given the manifest's verdict", 1.0),
            self.cleared.report(
                &format!("Innocents and twins blamed for {BLAME_LIMIT_PERCENT}% or less"),
                1.0,
            ),
            self.tripped.report(
                &format!("Over a gate of {GATE_PERCENT}%, of those that gain {WORTH_FAILING}x"),
                1.0,
            ),
            self.held.report("Intervals that hold the saving", INTERVAL_GOAL),
            self.cured.report(
                &format!(
                    "Advised layouts that win {:.0}% of what the written fix wins",
                    100.0 * ADVICE_GOAL
                ),
                1.0,
            ),
        ];
        self.errors.sort_by(f64::total_cmp);
        let error = self.errors.get(self.errors.len() / 2).copied().unwrap_or(0.0);
        println!("Median error of the estimate: {error:.1} points (goal: {ERROR_GOAL_POINTS}).");
        println!("The snapshots and journals are in {}.", results()?.display());
        ensure!(met.iter().all(|met| *met) && error <= ERROR_GOAL_POINTS, "a goal is not met");
        Ok(())
    }
}
