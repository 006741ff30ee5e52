use c2c_model::{Samples, Throttled};

use super::{Limits, Unresolved};
use crate::Report;
use crate::sample::healthy;

fn blindness(samples: Samples, limits: Limits) -> String {
    let mut report = Report { samples: Samples { total: 4000, ..samples }, ..healthy() };
    super::add(&mut report, limits);
    report.blind.unwrap_or_default().to_string()
}

#[test]
fn unresolved_samples_are_put_down_to_their_main_cause_and_no_other() {
    let samples = Samples { on_lines: 100, unresolved: 3900, ..Samples::default() };
    let few = Unresolved { early: 100, undecodable: 100, overwritten: 100 };
    let reasons = ["before their code was decoded", "32-bit", "overwrote"];
    let causes = [
        Unresolved { early: 3700, ..few },
        Unresolved { undecodable: 3700, ..few },
        Unresolved { overwritten: 3700, ..few },
    ];
    for (cause, reason) in causes.into_iter().zip(reasons) {
        let why = blindness(samples, Limits { unresolved: cause, ..Limits::default() });
        assert!(reasons.iter().all(|it| why.contains(it) == (*it == reason)), "{why}");
    }
}

#[test]
fn lost_samples_are_put_down_to_throttling_or_to_the_buffer() {
    let samples = Samples { on_lines: 1000, lost: 3000, ..Samples::default() };
    for (timer, reason) in [(2900, "throttled"), (100, "full buffer")] {
        let limits = Limits { throttled: Throttled { timer, hardware: 0 }, ..Limits::default() };
        let why = blindness(samples, limits);
        assert!(why.contains("3000 of 4000") && why.contains(reason), "{why}");
    }
}

#[test]
fn a_busy_run_with_no_data_address_is_blind() {
    let with = |on_lines| {
        let samples = Samples { on_lines, not_admitted: 4000 - on_lines, ..Samples::default() };
        blindness(samples, Limits::default())
    };
    assert!(with(0).contains("0 of 4000 samples have a data address") && !with(2).is_empty());
    assert_eq!(with(80), "");
}

#[test]
fn addresses_by_chance_clear_neither_a_short_run_nor_a_long_one() {
    for (total, on_lines) in [(400, 1), (1781, 2), (1781, 10), (100_000, 50)] {
        let samples =
            Samples { total, on_lines, not_admitted: total - on_lines, ..Samples::default() };
        let why = super::lack_of_addresses(&Report { samples, ..healthy() }, &Limits::default());
        assert!(why.is_some_and(|it| it.contains("have a data address")), "{on_lines} of {total}");
    }
}

#[test]
fn accesses_that_never_stall_need_no_address() {
    let samples = Samples { total: 4000, not_admitted: 4000, ..Samples::default() };
    let mut report = Report { samples, ..healthy() };
    report.executables[0].unstalled_samples = 900;
    assert_eq!(super::lack_of_addresses(&report, &Limits::default()), None);
}
