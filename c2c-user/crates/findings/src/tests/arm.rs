//! Samples that land late, and watchpoints that make exclusives fail.

use c2c_model::Verdict::{FalseSharing, TrueSharing};

use super::*;

const STACK: u64 = 0x9000;

fn late(line: u64, word: &str, count: u64, landed: u64) -> SampleRow {
    let sampled = Sampled::Nearby { operand: parse(line, word).2, landed: Address(landed) };
    SampleRow { sampled, code: Address(CODE + line), ..row(line, word, count) }
}

#[test]
fn a_late_sample_is_of_the_access_that_windows_confirm() {
    let rows = |landed| {
        let own = [late(LINE, "Aa0", 50, CODE), late(LINE, "Ba8", 50, CODE)];
        [own, [late(STACK, "Ar0", 100, landed), late(STACK + 64, "Br0", 100, landed)]].concat()
    };
    assert_eq!(findings(&second(rows(CODE), visits("Aa0 Ba8"))), [(FalseSharing, 300, 1)]);
    let elsewhere = findings(&second(rows(CODE + 4), visits("Aa0 Ba8")));
    assert_eq!(elsewhere, [(FalseSharing, 100, 1)], "samples that landed apart are no rivals");
}

#[test]
fn contended_rivals_share_the_samples_of_the_others_and_none_is_made_up() {
    let other = LINE + 128;
    let rows = ["A", "B"].map(|thread| {
        let word = format!("{thread}a0");
        [(LINE, 30), (other, 10), (STACK, 41)].map(|(line, count)| late(line, &word, count, CODE))
    });
    let windows = [visits("Aa0 Ba0"), vec![visit(other, hits(other, "Aa0 Ba0", 10)); 3]].concat();
    let found = findings(&second(rows.concat(), windows));
    assert_eq!(found, [(TrueSharing, 2 * 60, 1), (TrueSharing, 2 * 21, 1)]);
}

/// Each thread in it is held at its first access, from `start` on.
fn held(script: &str, start: u64) -> Visit {
    let mut hits = hits(LINE, script, MIN_HITS.into());
    for hit in &mut hits {
        (hit.time, hit.context.outcome) = (Time(start + hit.time.0), Outcome::Failed);
    }
    let mut visit = visit(LINE, hits);
    visit.windows[0].armed.iter_mut().for_each(|armed| armed.hit_limit = MIN_HITS);
    visit
}

#[test]
fn a_held_thread_makes_one_access_and_its_windows_are_judged_together() {
    let busy = || vec![row(LINE, "Aa0", 100), row(LINE, "Ba0", 100)];
    for (script, verdict) in [("Aa0 Ba8", FalseSharing), ("Aa0 Ba0", TrueSharing)] {
        let mut windows = vec![held(script, 0); 6];
        // Threads may change CPUs between two windows.
        let hits = windows.iter_mut().step_by(2).flat_map(|visit| &mut visit.windows[0].hits);
        hits.for_each(|hit| hit.cpu.0 ^= 1);
        let profile = profile(&second(busy(), windows));
        assert_eq!(summary(&profile, profile.totals()), [(verdict, 200, 1)]);
        let rows = profile.totals().lines.values().flat_map(|line| line.rows.values());
        assert_eq!(rows.map(|row| row.watch_hits).sum::<u64>(), 6 * 2);
    }
    assert_eq!(findings(&second(busy(), vec![held("Aa0", 0); 6])), []);
}

#[test]
fn a_visitor_is_as_rare_as_its_first_access_is_late_however_quickly_it_retries() {
    let rows = || vec![row(LINE, "Aa0", 300), row(LINE, "Ba8", 30)];
    let wasted = |start| waste(&profile(&second(rows(), vec![held("Aa0 Ba8", start); 6])));
    assert!(wasted(500_000) < 0.6 * wasted(0), "{} and {}", wasted(500_000), wasted(0));
}
