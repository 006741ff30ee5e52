//! On every kind of CPU.

use c2c_model::{MIN_HITS, Outcome};
use nix::sys::signal::Signal;

use super::{Pair, accesses, assert_found, has_note, items, profile, worst_line};
use crate::support::running::wait_until;

#[test]
#[ignore = "runs in the guest"]
fn an_atomic_in_a_helper_counts_at_its_call_and_hit_limits_hold() {
    let (snapshot, windows) = profile("helpers", &[]);
    assert_found(
        &snapshot,
        &["0 8 rmw Stats.sent send_packets", "8 8 rmw Stats.received receive_packets"],
    );
    assert!(has_note(&snapshot, "not been checked on real Arm hardware"));
    let mut most = 0;
    for window in windows {
        let allowed: u32 = window.armed.iter().map(|armed| u32::from(armed.hit_limit)).sum();
        assert!(window.traps.iter().all(|(_, traps)| *traps <= allowed), "{window:?}");
        most = window.traps.iter().fold(most, |most, (_, traps)| most.max(*traps));
    }
    assert!(most >= MIN_HITS.into(), "no limit was reached");
}

#[test]
#[ignore = "runs in the guest"]
fn a_lock_in_the_c_library_is_named_at_its_caller() {
    let (snapshot, _) = profile("locks", &[]);
    let hits = accesses(&snapshot, "watch_hits");
    let has = |field, function| hits.iter().any(|it| it.contains(field) && it.ends_with(function));
    assert!(has("Bank.loans_lock", " lend") && has("Bank.savings_lock", " save"), "{hits:?}");
}

#[test]
#[ignore = "runs in the guest"]
fn a_loop_of_exclusives_gets_through_the_window_of_a_stopped_or_killed_profiler() {
    let mut pair = Pair::start("exclusives");
    let goes_on = |pair: &mut Pair| {
        let before = pair.rounds();
        wait_until("both loops go on", || {
            pair.rounds().iter().zip(&before).all(|(now, then)| *now > then + 10_000)
        });
    };
    // Each time with a new profiler, since only a run's first windows come close together.
    for _ in 0..2 {
        let run = pair.attach(&[]);
        run.wait_until_attached();
        let events =
            || run.profiler.descriptors().iter().filter(|it| it.ends_with("[perf_event]")).count();
        let at_rest = (0..20).map(|_| events()).min().unwrap();
        wait_until("it is stopped with a window open", || {
            run.profiler.signal(Signal::SIGCONT);
            std::thread::sleep(std::time::Duration::from_millis(2));
            run.profiler.signal(Signal::SIGSTOP);
            events() >= at_rest + 8
        });
        goes_on(&mut pair);
        run.profiler.signal(Signal::SIGKILL);
        run.profiler.finish();
        goes_on(&mut pair);
    }
    pair.assert_unharmed();
}

#[test]
#[ignore = "runs in the guest"]
fn the_retries_of_exclusives_are_no_accesses() {
    let (snapshot, windows) = profile("exclusives", &[]);
    let hits = windows.iter().flat_map(|window| &window.hits);
    let failed = hits.filter(|hit| hit.context.outcome == Outcome::Failed).count() as u64;
    let accesses = items(&worst_line(&snapshot)["accesses"]);
    let counted: u64 = accesses.map(|it| it["watch_hits"].as_u64().unwrap()).sum();
    let confirmed = snapshot["findings"][0]["evidence"]["confirmed_windows"].as_u64().unwrap();
    assert!(
        counted <= 2 * confirmed && failed > 2 * counted,
        "{counted} of {failed} in {confirmed}"
    );
    let expected = ["0 8 rmw Stats.sent add_exclusively", "8 8 rmw Stats.received add_exclusively"];
    assert_found(&snapshot, &expected);
}
