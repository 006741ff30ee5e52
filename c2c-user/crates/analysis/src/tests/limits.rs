//! Windows that their hit limits cut short.

use c2c_model::Verdict::Mixed;

use super::*;
use crate::watch::{Trace, TrapCost};

fn limited(script: &str) -> Visit {
    let mut visit = visit(LINE, hits(LINE, script, 1));
    visit.windows[0].armed.iter_mut().for_each(|armed| armed.hit_limit = LEAST_HITS);
    visit
}

fn verdicts(rows: &[&str], visits: Vec<Visit>) -> Vec<Verdict> {
    let rows = rows.iter().map(|word| row(LINE, word, 100)).collect();
    findings(&second(rows, visits)).into_iter().map(|(verdict, ..)| verdict).collect()
}

#[test]
fn writes_that_loads_drown_are_gathered_over_several_windows() {
    let with = |write| limited(&format!("{0}{write} {0}Ar0 Br0", "Ar0 Br0 ".repeat(7)));
    let rows = ["Ar0", "Br0", "Aa8", "Ba8"];
    let drowned: Vec<_> = ["Aa8", "Ba8", "Ar8"].repeat(4).into_iter().map(with).collect();
    assert_eq!(verdicts(&rows, drowned.clone()), [Mixed]);

    // By itself, a window that missed the loads shows only true sharing.
    let mut blinkered = visit(LINE, hits(LINE, "Aa8 Ba8", 40));
    blinkered.windows[0].traps = vec![(Word(1), 80), (Word(2), 0)];
    assert_eq!(verdicts(&rows, [vec![blinkered], drowned].concat()), [Mixed]);
    assert_eq!(verdicts(&rows[..2], vec![with("Ar8"); 12]), []);
}

#[test]
fn a_relay_is_threads_that_use_up_their_hits_each_on_bytes_of_its_own() {
    let is_relay = |second: &str, count| {
        let visit = limited(&("Ai0 ".repeat(15) + &vec![second; count].join(" ")));
        let window = &visit.windows[0];
        let address = |hit: &Hit| Some(LineSize::default().line_of(hit.operand.address));
        Trace::new(window, LineSize::default(), TrapCost::default(), address).is_relay
    };
    assert_eq!(
        [is_relay("Bi8", 15), is_relay("Bi0", 15), is_relay("Bi8", 2)],
        [true, false, false]
    );
}
