//! What the threads really lose to transfers. The analysis is never shown this.

use c2c_model::Verdict;
use serde::Serialize;

use crate::machine::Nanoseconds;
use crate::simulation::Simulation;

/// A team that loses less of its time would not gain 10% from a fix, and is not worth reporting.
const WORTH_FINDING: f64 = 1.0 - 1.0 / 1.1;

#[derive(Clone, Copy, Default)]
struct Times {
    running: Nanoseconds,
    false_stall: Nanoseconds,
    true_stall: Nanoseconds,
}

#[derive(Default)]
pub struct StallTotals {
    teams: Vec<Times>,
    rounds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct GroundTruth {
    /// Unset if no team loses enough to matter.
    pub verdict: Option<Verdict>,
    /// Of all CPU time: spent waiting for transfers, and for those that padding would end.
    pub stalled_percent: f64,
    pub false_percent: f64,
    /// The same as `stalled_percent`, for the team that suffers most.
    pub worst_team_percent: f64,
    /// Of the loops that do useful work.
    pub rounds_a_second: f64,
}

impl StallTotals {
    /// Books a stretch in which a thread ran at its present pace.
    pub fn add(&mut self, sim: &Simulation, thread: usize, length: Nanoseconds) {
        let (team, rounds) = (sim.program.threads[thread].team, length / sim.paces[thread].round());
        self.teams.resize(self.teams.len().max(team + 1), Times::default());
        let times = &mut self.teams[team];
        times.running += length;
        for cost in &sim.costs[thread] {
            times.false_stall += rounds * cost.false_stall;
            times.true_stall += rounds * (cost.stall - cost.false_stall);
        }
        if !sim.program.threads[thread].is_background {
            self.rounds += rounds;
        }
    }

    pub fn truth(&self, seconds: f64) -> GroundTruth {
        let worst = |part: fn(&Times) -> Nanoseconds| {
            self.teams.iter().map(|team| part(team) / team.running).fold(0.0, f64::max)
        };
        let sum = |part: fn(&Times) -> Nanoseconds| self.teams.iter().map(part).sum::<f64>();
        let percent = |part| 100.0 * sum(part) / sum(|it| it.running).max(1.0);
        let matters = |part| worst(part) >= WORTH_FINDING;
        GroundTruth {
            verdict: match (matters(|it| it.false_stall), matters(|it| it.true_stall)) {
                (true, true) => Some(Verdict::Mixed),
                (true, false) => Some(Verdict::FalseSharing),
                (false, true) => Some(Verdict::TrueSharing),
                (false, false) => None,
            },
            stalled_percent: percent(|it| it.false_stall + it.true_stall),
            false_percent: percent(|it| it.false_stall),
            worst_team_percent: 100.0 * worst(|it| it.false_stall + it.true_stall),
            rounds_a_second: self.rounds / seconds,
        }
    }
}
