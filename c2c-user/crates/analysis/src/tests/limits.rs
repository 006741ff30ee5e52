//! Windows that their hit limits cut short.

use c2c_model::Verdict::{Mixed, Unconfirmed};

use super::*;

fn limited(script: &str, instruction: f64) -> Visit {
    let mut visit = visit(LINE, hits(LINE, script, 1));
    visit.windows[0].armed.iter_mut().for_each(|armed| armed.hit_limit = LEAST_HITS);
    Visit { activity: Activity { line: instruction, instruction }, ..visit }
}

fn verdicts(rows: &[&str], visits: Vec<Visit>) -> Vec<Verdict> {
    let rows = rows.iter().map(|word| row(LINE, word, 100)).collect();
    findings(&second(rows, visits)).into_iter().map(|(verdict, ..)| verdict).collect()
}

#[test]
fn writes_that_loads_drown_are_gathered_over_several_windows() {
    let with = |write| limited(&format!("{0}{write} {0}Ar0 Br0", "Ar0 Br0 ".repeat(7)), 0.5);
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
fn threads_that_the_traps_put_in_turn_clear_nothing() {
    let relay = |second: &str, instruction| {
        let script = "Ai0 ".repeat(15) + &[second; 15].join(" ");
        verdicts(&["Ai0", second], vec![limited(&script, instruction); 6])
    };
    assert_eq!(relay("Bi8", 1.5), [Unconfirmed]);
    let script = "Ai0 ".repeat(15) + &["Bi8"; 15].join(" ");
    let starting = [0.3, 0.9, 1.5, 1.8].map(|instruction| limited(&script, instruction));
    assert_eq!(verdicts(&["Ai0", "Bi8"], starting.into()), [Unconfirmed]);
    // These do take turns: the timer never finds both there, or they hand the bytes over.
    assert_eq!([relay("Bi8", 0.9), relay("Bi0", 1.5)], [[]; 2]);
}
