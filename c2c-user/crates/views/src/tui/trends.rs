//! Findings followed from one update to the next, for the cursor and the sparklines.

use std::collections::VecDeque;
use std::time::Duration;

use c2c_model::Address;
use c2c_report::Report;
use c2c_report::identity::Identity;

use crate::timeline::sparkline;

/// A sparkline shows this many seconds.
const POINTS: usize = 10;

/// A number that stays with a finding from one update to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TrendId(u64);

/// The recent costs of each finding.
#[derive(Default)]
pub struct Trends {
    /// The current findings come first, in their order, and then those that have lately gone.
    trends: Vec<Trend>,
    issued: u64,
    second: Option<u64>,
}

struct Trend {
    id: TrendId,
    lines: Vec<Address>,
    identity: Identity,
    /// There is a cost for each second, and the newest comes last.
    costs: VecDeque<f64>,
}

impl Trends {
    pub fn follow(&mut self, report: &Report, elapsed: Duration) {
        let second = elapsed.as_secs();
        let passed = self.second.replace(second).map_or(1, |last| second.saturating_sub(last));
        let mut earlier = std::mem::take(&mut self.trends);
        for trend in &mut earlier {
            trend.costs.extend(std::iter::repeat_n(0.0, passed.min(POINTS as u64) as usize));
            trend.costs.drain(..trend.costs.len().saturating_sub(POINTS));
        }
        for (finding, identity) in report.findings.iter().zip(Identity::all(report)) {
            let same_line = |trend: &Trend| finding.lines.iter().any(|l| trend.lines.contains(l));
            // The hottest lines of a large array differ from one second to the next.
            let same_names = |trend: &Trend| trend.identity.covers(&identity);
            let found = (earlier.iter().position(same_line))
                .or_else(|| earlier.iter().position(same_names))
                .map(|index| earlier.remove(index));
            let (id, mut costs) = found
                .map_or_else(|| (self.issue(), VecDeque::new()), |trend| (trend.id, trend.costs));
            let transfers = finding.evidence.transfers as f64 / report.duration_s.max(1e-3);
            costs.pop_back();
            costs.push_back(finding.cost_percent().unwrap_or(transfers));
            self.trends.push(Trend { id, lines: finding.lines.clone(), identity, costs });
        }
        earlier.retain(|trend| trend.costs.iter().any(|cost| *cost > 0.0));
        self.trends.append(&mut earlier);
    }

    fn issue(&mut self) -> TrendId {
        self.issued += 1;
        TrendId(self.issued)
    }

    /// Discards the costs so far, since later ones will be measured over another period.
    pub fn forget_costs(&mut self) {
        self.trends.iter_mut().for_each(|trend| trend.costs.clear());
    }

    pub fn id(&self, finding: usize) -> TrendId {
        self.trends.get(finding).map(|trend| trend.id).unwrap_or_default()
    }

    /// Draws a finding's recent costs, scaled from zero to their peak.
    pub fn sparkline(&self, finding: usize) -> String {
        let costs = self.trends.get(finding).into_iter().flat_map(|trend| &trend.costs);
        let peak = costs.clone().fold(0.0, |peak: f64, cost| peak.max(*cost));
        format!("{:>POINTS$}", sparkline(costs.copied(), peak))
    }
}
