//! What a long window shows about one line of a large array.
//!
//! Such a line is never in use by two CPUs at the same moment, and yet most touches have to fetch
//! it from the other. Phases and handoffs move lines too, but in turns of a steady length.

use std::time::Duration;

use c2c_model::Hit;

use super::window::{CONFIRMING_ALTERNATIONS, Contention, bytes, writes};

/// A thread's hits that are closer than this find the line where the last one left it.
const ONE_TOUCH: Duration = Duration::from_micros(50);
/// In longer turns, most touches find the line in their own cache.
const MOST_TOUCHES_A_TURN: usize = 3;

/// `None` unless the window confirms contention.
pub fn examine(hits: &[Hit]) -> Option<Contention> {
    let turns: Vec<&[Hit]> = hits.chunk_by(|a, b| a.tid == b.tid || a.cpu == b.cpu).collect();
    let moves = turns.windows(2).filter(|pair| pair.iter().copied().flatten().any(writes)).count();
    // The window's ends cut the first and the last turn short, and so do the hit limits.
    let whole = turns.get(1..turns.len().saturating_sub(1))?;
    let lengths: Vec<_> = whole.iter().map(|turn| touches(turn)).collect();
    let changes = lengths.windows(3).filter(|three| three[0] != three[2]).count();
    let confirmed = moves >= CONFIRMING_ALTERNATIONS
        && lengths.iter().sum::<usize>() <= MOST_TOUCHES_A_TURN * lengths.len()
        && changes * 4 >= lengths.len();
    confirmed.then(|| classify(hits, moves))
}

fn touches(turn: &[Hit]) -> usize {
    turn.chunk_by(|a, b| b.time.since(a.time) < ONE_TOUCH).count()
}

/// With so few hits on each word, shared bytes can pass for one thread's own. So the sharing is
/// false only if no two threads conflict anywhere.
fn classify(hits: &[Hit], moves: usize) -> Contention {
    let exact: Vec<_> = hits.iter().filter(|hit| hit.exact).collect();
    let conflict = |a: &Hit, b: &Hit| a.tid != b.tid && writes(a) && bytes(a) & bytes(b) != 0;
    if exact.iter().any(|a| exact.iter().any(|b| conflict(a, b))) {
        Contention { false_pairs: 0, true_pairs: moves }
    } else if exact.chunk_by(|a, b| a.tid == b.tid).count() > CONFIRMING_ALTERNATIONS {
        Contention { false_pairs: moves, true_pairs: 0 }
    } else {
        Contention::default()
    }
}
