//! The case against one executable.

use std::collections::BTreeMap;

use c2c_model::{Estimate, Text};

use super::charge::Charge;
use c2c_report::Executable;
use c2c_report::caveats::{MAX_UNRESOLVED, MIN_PARALLEL, MIN_SAMPLES};

/// What takes so many samples is unlikely to go unseen, and what takes fewer can be chance.
const TELLING_SAMPLES: f64 = 3.0;

/// One executable, judged against its own CPU time.
pub struct Case<'a> {
    executable: Executable,
    /// With the samples that each wastes.
    charges: Vec<(&'a Charge<'a>, Estimate)>,
    /// What counts of the confirmed ones, as a percentage.
    confirmed: Estimate,
    limit: f64,
    pub standing: Standing,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Within,
    Over,
    Unconfirmed,
    Unwatched,
    Unresolved,
    Serial,
    Brief { needed: u64 },
}

impl<'a> Case<'a> {
    pub fn all(executables: &[Executable], charges: &'a [Charge], limit: f64) -> Vec<Self> {
        let mut blamed: BTreeMap<&Text, (f64, Vec<_>)> = BTreeMap::new();
        for charge in charges {
            let (samples, charges) = blamed.entry(&charge.blame.path).or_default();
            *samples += charge.blame.samples;
            charges.push((charge, charge.waste()));
        }
        let listed = executables.iter().map(|executable| {
            let (_, charges) = blamed.remove(&executable.path).unwrap_or_default();
            Self::new(executable.clone(), charges, limit)
        });
        let mut cases: Vec<_> = listed.collect();
        // Among thousands, an executable can lose its totals. Its findings still count.
        cases.extend(blamed.into_iter().map(|(path, (samples, charges))| {
            let (path, samples) = (path.clone(), samples.ceil() as u64);
            Self::new(Executable { path, samples, ..Executable::default() }, charges, limit)
        }));
        cases
    }

    fn new(executable: Executable, charges: Vec<(&'a Charge<'a>, Estimate)>, limit: f64) -> Self {
        let (mut confirmed, mut unconfirmed) = (Estimate::default(), 0.0);
        for (charge, waste) in &charges {
            match waste.map(|it| it * charge.counted_share()) {
                counted if charge.is_confirmed() => confirmed += counted,
                counted => unconfirmed += counted.estimate,
            }
        }
        let Executable { samples, parallel_samples, .. } = executable;
        // Enough that a finding at the limit would not go unseen.
        let needed = (100.0 * TELLING_SAMPLES / limit).clamp(MIN_SAMPLES as f64, 600.0) as u64;
        let percent = |part: f64| 100.0 * part / samples.max(1) as f64;
        let is_over = |more: f64| {
            let waste = confirmed.estimate + more;
            percent(waste) > limit && (samples >= needed || waste >= TELLING_SAMPLES)
        };
        // What was found counts even in a brief program, or a serial one: that can share memory
        // with another.
        let standing = if is_over(0.0) {
            Standing::Over
        } else if is_over(unconfirmed) {
            Standing::Unconfirmed
        } else if samples < needed {
            Standing::Brief { needed }
        } else if parallel_samples < needed
            || percent(parallel_samples as f64) < 100.0 * MIN_PARALLEL
        {
            Standing::Serial
        } else if percent(executable.unresolved_samples as f64) > 100.0 * MAX_UNRESOLVED {
            Standing::Unresolved
        } else if is_over(executable.unwatched_samples as f64) {
            Standing::Unwatched
        } else {
            Standing::Within
        };
        let high = confirmed.high.max(TELLING_SAMPLES) + unconfirmed;
        let confirmed = Estimate { high, ..confirmed }.map(|it| percent(it).min(100.0));
        Self { executable, charges, confirmed, limit, standing }
    }

    /// Whether it has a say in the decision.
    pub fn is_judged(&self) -> bool {
        !matches!(self.standing, Standing::Serial | Standing::Brief { .. })
    }

    pub fn parallel_samples(&self) -> u64 {
        self.executable.parallel_samples
    }

    pub fn limit_is_in_interval(&self) -> bool {
        (self.confirmed.low..self.confirmed.high).contains(&self.limit)
    }

    pub fn words(&self) -> Vec<String> {
        let Executable { path, samples, parallel_samples, unresolved_samples, .. } =
            &self.executable;
        let Estimate { low, estimate, high } = self.confirmed;
        let found =
            format!("{estimate:.1}% false sharing ({low:.1} to {high:.1}%) in {samples} samples");
        let summary = match self.standing {
            Standing::Brief { needed } => {
                format!("not judged, it ran too briefly ({samples} of the {needed} samples needed)")
            }
            Standing::Serial => format!(
                "not judged, it hardly ran in parallel ({parallel_samples} of {samples} samples)"
            ),
            Standing::Unresolved => {
                format!("no data address for {unresolved_samples} of {samples} samples")
            }
            Standing::Unwatched => format!(
                "{found}, of which {} are at an access that is not cleared",
                self.executable.unwatched_samples
            ),
            _ if unresolved_samples * 4 > *samples => {
                format!("{found}, of which {unresolved_samples} have no data address")
            }
            _ => found,
        };
        let charges =
            self.charges.iter().filter(|(_, waste)| self.is_judged() && waste.estimate > 0.0);
        let charges = charges.map(|(charge, waste)| {
            charge.words((100.0 * waste.estimate / (*samples).max(1) as f64).min(100.0))
        });
        [format!("  {path}: {summary}")].into_iter().chain(charges).collect()
    }
}
