//! Describes how a finding's cost changed during the run.

use std::time::Duration;

use c2c_report::{CostSeries, Finding, Report};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// A finding counts as under way while it costs at least this share of its peak.
const UNDER_WAY: f64 = 0.1;
/// Fewer steps than this say nothing that the totals do not.
const FEWEST_STEPS: usize = 3;

/// A finding's cost in each step of the run.
pub struct History<'a> {
    report: &'a Report,
    costs: &'a CostSeries,
    /// Each step has its start and its end in seconds, and its cost. There is at least one.
    pub steps: Vec<(f64, f64, f64)>,
    pub peak: f64,
}

impl<'a> History<'a> {
    pub fn of(report: &'a Report, finding: &'a Finding) -> Option<Self> {
        let (ends, costs) = (&report.timeline.as_ref()?.ends_s, finding.timeline.as_ref()?);
        let starts = [&0.0].into_iter().chain(ends);
        let steps =
            starts.zip(ends).zip(costs.steps()).map(|((start, end), cost)| (*start, *end, *cost));
        let steps: Vec<_> = steps.collect();
        let peak = steps.iter().fold(0.0, |peak: f64, (.., cost)| peak.max(*cost));
        (peak > 0.0 && steps.len() >= FEWEST_STEPS).then_some(Self { report, costs, steps, peak })
    }

    pub fn end(&self) -> f64 {
        self.steps.last().map_or(0.0, |(_, end, _)| *end)
    }

    /// Draws the costs as a chart, such as "0:00 [▁▇██▁] 0:14".
    pub fn chart(&self, width: usize) -> String {
        let end = clock(self.end());
        let room = width.saturating_sub(end.len() + 8).max(1);
        let chunks = self.steps.chunks(self.steps.len().div_ceil(room));
        let means =
            chunks.map(|it| it.iter().map(|(.., cost)| cost).sum::<f64>() / it.len() as f64);
        format!("0:00 [{}] {end}", sparkline(means, self.peak))
    }

    pub fn words(&self) -> String {
        let is_on = |(.., cost): &(f64, f64, f64)| *cost >= UNDER_WAY * self.peak;
        let first = self.steps.iter().position(is_on).unwrap_or(0);
        let last = self.steps.iter().rposition(is_on).unwrap_or(first);
        let began = match first {
            0 => "It was there from the start".into(),
            _ => format!("It began {}", self.moment(self.steps[first].0)),
        };
        let pauses =
            if self.steps[first..=last].iter().all(is_on) { "" } else { ", came and went," };
        let ended = match last + 1 == self.steps.len() {
            true => "lasted to the end".into(),
            false => format!("ended {}", self.moment(self.steps[last].1)),
        };
        format!("{began}{pauses} and {ended}. Its peak was {}.", self.amount(self.peak))
    }

    pub fn amount(&self, cost: f64) -> String {
        match self.costs {
            CostSeries::WastedCpus(_) => {
                format!("{cost:.*} CPUs wasted", if cost < 0.1 { 3 } else { 2 })
            }
            CostSeries::HitmsPerSecond(_) => format!("{cost:.0} HITMs a second"),
        }
    }

    fn moment(&self, seconds: f64) -> String {
        let of_day = || {
            let start = humantime::parse_rfc3339(self.report.started_at.as_ref()?).ok()?;
            let date = start.checked_add(Duration::try_from_secs_f64(seconds).ok()?)?;
            let second = date.duration_since(std::time::UNIX_EPOCH).ok()?.as_secs();
            let (hour, minute) = (second / 3600 % 24, second / 60 % 60);
            Some(format!(" ({hour:02}:{minute:02}:{:02} UTC)", second % 60))
        };
        format!("at about {}{}", clock(seconds), of_day().unwrap_or_default())
    }
}

/// Draws a bar for each cost, scaled from zero to the peak.
pub fn sparkline(costs: impl Iterator<Item = f64>, peak: f64) -> String {
    let bar = |cost: f64| {
        let height = ((cost / peak * BARS.len() as f64).ceil() as usize).min(BARS.len());
        height.checked_sub(1).map_or(' ', |index| BARS[index])
    };
    costs.map(bar).collect()
}

pub fn clock(seconds: f64) -> String {
    match seconds.round() as u64 {
        all @ ..3600 => format!("{}:{:02}", all / 60, all % 60),
        all => format!("{}:{:02}:{:02}", all / 3600, all / 60 % 60, all % 60),
    }
}
