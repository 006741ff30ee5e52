//! Windows that their hit limits cut short.

use std::iter::once;

use c2c_model::Verdict::{FalseSharing, Mixed, TrueSharing, Unconfirmed};

use super::*;

fn limited(script: &str) -> Visit {
    let mut visit = visit(LINE, hits(LINE, script, 1));
    visit.windows[0].armed.iter_mut().for_each(|armed| armed.hit_limit = MIN_HITS);
    visit
}

fn verdicts(rows: &[&str], visits: Vec<Visit>) -> Vec<Verdict> {
    let rows = rows.iter().map(|word| row(LINE, word, 100)).collect();
    findings(&second(rows, visits)).into_iter().map(|(verdict, ..)| verdict).collect()
}

#[test]
fn writes_among_many_loads_are_gathered_over_several_windows() {
    let with = |write| limited(&format!("{0}{write} {0}Ar0 Br0", "Ar0 Br0 ".repeat(7)));
    let rows = ["Ar0", "Br0", "Aa8", "Ba8"];
    let among_loads: Vec<_> = ["Aa8", "Ba8", "Ar8"].repeat(4).into_iter().map(with).collect();
    assert_eq!(verdicts(&rows, among_loads.clone()), [Mixed]);

    // By itself, a window that missed the loads shows only true sharing.
    let mut blinkered = visit(LINE, hits(LINE, "Aa8 Ba8", 40));
    blinkered.windows[0].traps = vec![(Word(1), 80), (Word(2), 0)];
    assert_eq!(verdicts(&rows, [vec![blinkered], among_loads].concat()), [Mixed]);
    assert_eq!(verdicts(&rows[..2], vec![with("Ar8"); 12]), []);
}

/// B loads between each two of A's accesses until its hits run out. A goes on until its own do.
fn beside_loads(load: &str, run: &str) -> Vec<Visit> {
    let of_a = Vec::from_iter(run.split(' ').zip(0..)).repeat(MIN_HITS.into());
    let with_load = |(index, of_a)| once(of_a).chain((index < MIN_HITS).then_some((load, 1000)));
    let (words, steps): (Vec<_>, Vec<_>) = (0..).zip(of_a).flat_map(with_load).unzip();
    let mut visit = limited(&words.join(" "));
    visit.windows[0].hits.iter_mut().zip(steps).for_each(|(hit, it)| hit.code = Address(CODE + it));
    vec![visit; 6]
}

#[test]
fn a_run_of_writes_that_outlasts_a_readers_hits_is_gathered_too() {
    let update = "Ar8+ Aw8+ Ar16+ Aw16+ Ar24+ Aw24+ Ar8+ Aw8";
    assert_eq!(verdicts(&["Ar8", "Br0"], beside_loads("Br0", update)), [FalseSharing]);
    let under_lock = "Ax0+ Ar16+ Ai8+ Ar24+ Aw16+ Aw24+ Aw0";
    assert_eq!(verdicts(&["Ax0", "Br0"], beside_loads("Br0", under_lock)), [TrueSharing]);
}

#[test]
fn a_thread_that_starts_as_soon_as_another_is_let_go_clears_nothing() {
    let relay = |second: &str, handover| {
        let mut visit = limited(&("Ai0 ".repeat(15) + &[second; 15].join(" ")));
        let later = &mut visit.windows[0].hits[15..];
        later.iter_mut().for_each(|hit| hit.time = hit.time + Duration::from_micros(handover));
        verdicts(&["Ai0", second], vec![visit; 6])
    };
    assert_eq!(relay("Bi8", 30), [Unconfirmed]);
    // These do take turns: at a pace of their own, or by handing the bytes over.
    assert_eq!([relay("Bi8", 400), relay("Bi0", 30)], [[]; 2]);
}
