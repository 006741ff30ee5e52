//! Sums the last few minutes' spells, in memory that does not grow with the duty.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use c2c_compare::merge::Merger;
use c2c_report::Report;

use crate::abridge::abridge;

const KEPT: Duration = Duration::from_secs(300);
/// The spells that end within this time are summed, and are later dropped together.
const STRIDE: Duration = Duration::from_secs(60);

const NOTE: &str = "Each run is one of an agent's short spells. Times and counts are those of the \
                    spells alone, and shares hold for the time between them too.";

/// The reports of the last few minutes.
#[derive(Default)]
pub struct RecentSpells {
    /// The sums are oldest first, each with the time at which its first spell ended.
    sums: VecDeque<(Instant, Report)>,
}

impl RecentSpells {
    /// Adds a spell, and drops old ones. The latest is always kept, however long the rests are.
    pub fn add(&mut self, spell: &Report, now: Instant) {
        self.sums.retain(|(start, _)| now - *start < KEPT);
        let (start, earlier) = self.sums.pop_back_if(|(start, _)| now - *start < STRIDE).unzip();
        let mut spell = spell.clone();
        spell.notes.insert(0, NOTE.into());
        self.sums.extend(sum(earlier.iter().chain([&spell])).map(|it| (start.unwrap_or(now), it)));
    }

    pub fn report(&self) -> Option<Report> {
        sum(self.sums.iter().map(|(_, sum)| sum))
    }
}

fn sum<'a>(reports: impl Iterator<Item = &'a Report>) -> Option<Report> {
    let mut merger = Merger::default();
    for report in reports {
        if let Err(error) = merger.add(report) {
            log::warn!("a spell is left out of the recent findings: {error}");
        }
    }
    let mut sum = merger.finish()?;
    abridge(&mut sum);
    Some(sum)
}

#[cfg(test)]
mod tests {
    use c2c_model::Verdict;
    use c2c_report::sample::healthy;

    use super::*;

    #[test]
    fn a_finding_is_gone_after_five_minutes_and_an_hour_takes_no_more_room() {
        let (mut recent, start) = (RecentSpells::default(), Instant::now());
        let buggy = healthy().with(Verdict::FalseSharing, 30.0, "a", &["a.x@f", "a.y@g"]);
        recent.add(&buggy, start);
        for second in (10..3600).step_by(10) {
            recent.add(&healthy(), start + Duration::from_secs(second));
            let sum = recent.report().unwrap();
            assert_eq!(sum.findings.len(), usize::from(second < 300));
            assert!(recent.sums.len() <= 5 && sum.merged.unwrap().all.runs <= 30);
        }
    }
}
