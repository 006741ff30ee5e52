//! Settles which access a late sample was of.
//!
//! Such a sample goes by chance to one of the accesses just before it. An access to a line in the
//! CPU's own cache takes next to no time. So once watchpoints have caught some of those accesses
//! contending, they get the others' samples too.

use std::borrow::Cow;

use c2c_model::{Operand, SampleRow, Sampled};
use rustc_hash::FxHashMap;

/// Returns the same samples, with each late one given to an access.
pub fn settle(
    rows: &[SampleRow],
    contends: impl Fn(&SampleRow, Operand) -> bool,
) -> Cow<'_, [SampleRow]> {
    let mut settled = Cow::from(rows);
    let mut landings: FxHashMap<_, [Vec<usize>; 2]> = FxHashMap::default();
    for (index, row) in rows.iter().enumerate() {
        let Sampled::Nearby { operand, landed } = row.sampled else { continue };
        let SampleRow { sampled, stack, returns, .. } = &mut settled.to_mut()[index];
        *sampled = Sampled::Access(operand);
        // Wherever they landed, an access's samples have the same callers.
        for frames in [stack, returns].into_iter().flatten() {
            *frames = [row.code].into_iter().chain(frames.iter().copied().skip(1)).collect();
        }
        let [quiet, contended] = landings.entry((row.tid, landed)).or_default();
        if contends(row, operand) { contended } else { quiet }.push(index);
    }
    for [quiet, contended] in landings.values().filter(|[_, contended]| !contended.is_empty()) {
        let rows = settled.to_mut();
        let (mut count, mut in_parallel) = (0, 0);
        for &index in quiet {
            count += std::mem::take(&mut rows[index].count);
            in_parallel += std::mem::take(&mut rows[index].in_parallel);
        }
        // The contended accesses share those samples in proportion to their own.
        let mut own: u64 = contended.iter().map(|index| rows[*index].count).sum();
        for &index in contended {
            let (row, all) = (&mut rows[index], u128::from(own.max(1)));
            let take = |left: &mut u64| {
                let share = (u128::from(*left) * u128::from(row.count) / all) as u64;
                *left -= share;
                share
            };
            let (more, more_in_parallel) = (take(&mut count), take(&mut in_parallel));
            own -= row.count;
            (row.count, row.in_parallel) = (row.count + more, row.in_parallel + more_in_parallel);
        }
    }
    if let Cow::Owned(rows) = &mut settled {
        rows.retain(|row| row.count > 0);
    }
    settled
}
