//! Tests of the analysis's own parts. What it makes of whole runs is tested with the findings.

pub mod scripts;

use std::time::Duration;

use c2c_model::*;
use scripts::*;

use crate::Profile;
use crate::schedule::candidate::Candidate;
use crate::schedule::expected::ExpectedAccesses;
use crate::schedule::recent::RecentSamples;
use crate::watch::TrapCost;

/// Returns a timer sample of the access that a word of a script describes.
pub fn recent(line: u64, word: &str, time: u64) -> RecentSample {
    let (tid, cpu, Operand { address, size, .. }) = parse(line, word);
    let (code, address) = (Address(CODE + 99), Some(address));
    RecentSample { time: Time(time), pid: Pid(1), tid, cpu, code, address, size, loaded: false }
}

#[test]
fn only_slow_traps_stretch_a_window() {
    let slowdown = |micros| TrapCost::tried(Duration::from_micros(micros)).slowdown();
    assert_eq!([1, 7, 45].map(slowdown), [1.0, 1.0, 6.0]);
}

#[test]
fn a_visit_must_catch_the_sampled_access_and_each_thread_that_is_steadily_on_the_line() {
    let is_met = |of_b: [u64; 4], script| {
        let profile = Profile::new(&run());
        let of_b = of_b.into_iter().zip(0..).map(|(line, time)| recent(line, "Ba8", time));
        let samples = Vec::from_iter([recent(LINE, "Aa0", 0)].into_iter().chain(of_b));
        let (first, recent) =
            (samples[0], RecentSamples::new(samples, LineSize::default(), Time(9)));
        let candidate = Candidate::new(&profile, &recent, first, Address(LINE));
        ExpectedAccesses::of(&candidate, &recent).is_met_by(&[window(hits(LINE, script, 2))])
    };
    let (steadily, moved_on) = ([LINE; 4], [LINE, LINE, LINE, 2 * LINE]);
    assert!(is_met(steadily, "Aa0 Ba8") && is_met(moved_on, "Aa0"));
    assert!(!is_met(steadily, "Aa0") && !is_met(steadily, "Ba8"));
}

#[test]
fn the_oldest_histories_are_dropped() {
    let mut profile = Profile::new(&run());
    let first = profile.processes().line(Pid(1), Address(LINE), Time(0));
    for (batch, is_kept) in
        [(second(vec![], visits("Aa0 Ba8")), true), (many_other_visits(), false)]
    {
        let start = profile.totals().end;
        let visits = batch.visits.iter().map(|it| Visit { time: start, ..it.clone() }).collect();
        profile.add(&Batch { time: start + Duration::from_secs(1), visits, ..batch });
        profile.end_second();
        assert_eq!(profile.watched.of_line(first).is_some(), is_kept);
    }
}
