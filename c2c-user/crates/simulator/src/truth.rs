//! Adds up what the threads really lose to transfers. The analysis is never shown this.

use c2c_model::Verdict;
use serde::Serialize;

use crate::machine::Nanoseconds;
use crate::simulation::Simulation;

/// A team that loses less of its time would not gain 10% from a fix, and is not worth reporting.
const WORTH_FINDING: f64 = 1.0 - 1.0 / 1.1;

/// The CPU time of one team, and the parts of it that were spent waiting for transfers.
#[derive(Clone, Copy, Default)]
struct TeamTimes {
    running: Nanoseconds,
    false_stall: Nanoseconds,
    true_stall: Nanoseconds,
}

/// Each team's running and stalled time so far.
#[derive(Default)]
pub struct StallTotals {
    teams: Vec<TeamTimes>,
    rounds: f64,
}

/// What really happened in a simulated run, against which its findings are scored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct GroundTruth {
    /// The right verdict, or `None` if no team loses enough to matter.
    pub verdict: Option<Verdict>,
    /// The share of all CPU time that was spent waiting for transfers. `false_percent` is the share
    /// for the transfers that padding would end.
    pub stalled_percent: f64,
    pub false_percent: f64,
    /// The same as `stalled_percent`, for the team that suffers most.
    pub worst_team_percent: f64,
    /// The rate of the loops that do useful work.
    pub rounds_a_second: f64,
}

impl StallTotals {
    /// Adds a stretch in which a thread ran at its present costs.
    pub fn add(&mut self, sim: &Simulation, thread: usize, length: Nanoseconds) {
        let (team, rounds) =
            (sim.program.threads[thread].team, length / sim.timings[thread].round());
        self.teams.resize(self.teams.len().max(team + 1), TeamTimes::default());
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
        let worst = |part: fn(&TeamTimes) -> Nanoseconds| {
            self.teams.iter().map(|team| part(team) / team.running).fold(0.0, f64::max)
        };
        let sum = |part: fn(&TeamTimes) -> Nanoseconds| self.teams.iter().map(part).sum::<f64>();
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
