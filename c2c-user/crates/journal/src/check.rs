//! Refuses what no run could have observed. Whatever passes is safe to add up and to judge.

use anyhow::{Result, ensure};
use c2c_model::{
    Activity, Batch, LineSize, MAX_HITS, MAX_PLACES, MAX_TOTAL, MAX_WATCHPOINTS, Observation,
    Operand, Pace, Sampled, Samples, Visit,
};

/// This is twice what the hit limits let into the widest window.
const MAX_WINDOW_HITS: usize = 2 * MAX_PLACES * MAX_WATCHPOINTS * MAX_HITS as usize;

/// Checks one observation after another.
#[derive(Default)]
pub struct Check {
    /// The sum of every count so far.
    total: u64,
    pace: Pace,
}

impl Check {
    pub fn observation(&mut self, observation: &Observation) -> Result<()> {
        match observation {
            Observation::Batch(batch) => self.batch(batch),
            Observation::SecondEnded => Ok(()),
            Observation::TrapTried(trap) => {
                ensure!(trap.as_secs() < 3600, "a trap is impossibly slow");
                Ok(())
            }
            Observation::Paced(pace) => {
                self.pace = *pace;
                Ok(())
            }
        }
    }

    fn batch(&mut self, batch: &Batch) -> Result<()> {
        self.add(batch.hardware.values())?;
        for samples in [batch.timer_samples, batch.hardware_samples] {
            let Samples { total, on_lines, not_admitted, unresolved, lost } = samples;
            self.add([total, on_lines, not_admitted, unresolved, lost])?;
            ensure!(
                total == on_lines + not_admitted + unresolved + lost,
                "its samples do not add up"
            );
        }
        for row in &batch.rows {
            self.add([row.count, row.in_parallel])?;
            match row.sampled {
                Sampled::Access(operand)
                | Sampled::Chase(operand)
                | Sampled::Nearby { operand, .. } => access(operand)?,
                Sampled::Hardware { cycles, .. } => self.add([cycles])?,
                Sampled::Early
                | Sampled::Unresolved
                | Sampled::Undecodable
                | Sampled::Unstalled
                | Sampled::Elsewhere => {}
            }
        }
        batch.visits.iter().try_for_each(visit)
    }

    fn add(&mut self, counts: impl IntoIterator<Item = u64>) -> Result<()> {
        let weighed = counts.into_iter().map(|it| it.saturating_mul(self.pace.periods().into()));
        self.total = weighed.fold(self.total, u64::saturating_add);
        ensure!(self.total < MAX_TOTAL, "its counts are impossibly large");
        Ok(())
    }
}

fn visit(visit: &Visit) -> Result<()> {
    ensure!((0.0..=1.0).contains(&visit.coverage), "a chance is not between 0 and 1");
    let is_possible = |cpus| (0.0..=f64::from(u16::MAX)).contains(&cpus);
    let Activity { line, instruction } = visit.activity;
    ensure!(is_possible(line) && is_possible(instruction), "a count of CPUs is impossible");
    for window in &visit.windows {
        ensure!(
            window.hits.len() <= MAX_WINDOW_HITS
                && window.armed.len() <= MAX_PLACES
                && window.traps.len() <= MAX_WATCHPOINTS,
            "a window is impossibly large"
        );
        window.hits.iter().try_for_each(|hit| access(hit.operand))?;
    }
    Ok(())
}

fn access(operand: Operand) -> Result<()> {
    let size = u64::from(operand.size);
    ensure!((1..=LineSize::LONGEST.bytes()).contains(&size), "an access has {size} bytes");
    Ok(())
}
