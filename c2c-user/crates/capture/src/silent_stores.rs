//! Finds silent stores, which are writes that change nothing, by comparing each write with those
//! before it in its window. The values are the target's data, and go no further than this file.

use c2c_ebpf::recipe::Written;
use c2c_model::{Address, Hit, Outcome};
use rustc_hash::FxHashMap;

/// What is known of one byte of memory.
#[derive(Clone, Copy)]
enum Byte {
    Value(u8),
    /// At least these bits are set.
    Ones(u8),
    /// The hit with this index found the value there, and replaced it.
    Was(u8, usize),
}

/// Marks each write as changing memory or not, where that can be told. `hits` must be in time
/// order, and `values` must have one entry for each.
pub fn mark(hits: &mut [Hit], values: &[(Written, u64)]) {
    // Processes that share a line may have it at different addresses, but not at different offsets.
    let offset = |address: Address, byte: u8| (address.0 as u8).wrapping_add(byte);
    let mut memory = FxHashMap::default();
    for (index, &(written, value)) in values.iter().enumerate() {
        let Some(hit) = hits.get(index).filter(|hit| hit.operand.kind.writes()) else { continue };
        let (address, size) = (hit.operand.address, hit.operand.size);
        if !hit.exact || written == Written::Unknown {
            let size = if hit.exact { size } else { size.max(8) };
            (0..size).for_each(|byte| _ = memory.remove(&offset(address, byte)));
            continue;
        }
        let bytes = (0..size).zip(value.to_le_bytes()).map(|(byte, new)| {
            let old = memory.get(&offset(address, byte)).copied();
            let (left, answer) = compare(old, written, new, index);
            memory.insert(offset(address, byte), left);
            answer
        });
        let answers: Vec<_> = bytes.collect();
        let changed = answers.iter().flatten().find(|(_, is_same)| !is_same);
        let whole = answers.iter().flatten().next().filter(|_| !answers.contains(&None));
        if let Some(&(writer, is_same)) = changed.or(whole) {
            hits[writer].context.outcome =
                if is_same { Outcome::Unchanged } else { Outcome::Changed };
        }
    }
}

/// Applies a write to one byte. Returns what is known of the byte afterwards and, if this settles
/// the outcome of a hit, that hit's index and whether it left the byte as it was.
fn compare(
    old: Option<Byte>,
    written: Written,
    new: u8,
    hit: usize,
) -> (Byte, Option<(usize, bool)>) {
    match (written, old) {
        (Written::Replaced, Some(Byte::Was(earlier, writer))) => {
            (Byte::Was(new, hit), Some((writer, earlier == new)))
        }
        (Written::Replaced, _) => (Byte::Was(new, hit), None),
        (Written::Set, Some(Byte::Value(old))) => {
            (Byte::Value(old | new), Some((hit, old | new == old)))
        }
        (Written::Set, Some(Byte::Ones(old))) => {
            (Byte::Ones(old | new), (old | new == old).then_some((hit, true)))
        }
        (Written::Set, _) => (Byte::Ones(new), (new == 0).then_some((hit, true))),
        (_, Some(Byte::Value(old))) => (Byte::Value(new), Some((hit, old == new))),
        _ => (Byte::Value(new), None),
    }
}

#[cfg(test)]
mod tests {
    use c2c_model::Outcome::{Changed, Unchanged, Unknown};
    use c2c_model::{AccessKind, CodeContext, Cpu, Operand, Pid, Tid, Time};

    use super::Written::{Replaced, Set, Stored};
    use super::*;

    /// Returns the outcomes of some writes, each given as an offset, a size and a value.
    fn outcomes(writes: &[(u64, u8, Written, u64)]) -> Vec<Outcome> {
        let hit = |&(offset, size, ..): &(u64, u8, _, _)| Hit {
            time: Time(0),
            pid: Pid(1),
            tid: Tid(1),
            cpu: Cpu(0),
            code: Address(0),
            stack: None,
            returns: None,
            operand: Operand {
                address: Address(0x1000 + offset),
                size,
                kind: AccessKind::Store,
                is_atomic: false,
            },
            exact: true,
            leads_to: None,
            context: CodeContext::default(),
        };
        let mut hits: Vec<_> = writes.iter().map(hit).collect();
        mark(&mut hits, &Vec::from_iter(writes.iter().map(|it| (it.2, it.3))));
        hits.iter().map(|hit| hit.context.outcome).collect()
    }

    #[test]
    fn a_store_is_compared_with_the_last_one_to_its_own_bytes() {
        let bytes =
            [(0, 1, Stored, 1), (1, 1, Stored, 2), (0, 1, Stored, 0x701), (1, 1, Stored, 3)];
        assert_eq!(outcomes(&bytes), [Unknown, Unknown, Unchanged, Changed]);
        let wider = [(0, 4, Stored, 5), (0, 8, Stored, 5), (0, 8, Stored, 5 | 1 << 60)];
        assert_eq!(outcomes(&wider), [Unknown, Unknown, Changed]);
    }

    #[test]
    fn an_unlock_is_no_repeat_of_the_last_unlock() {
        for lock in [Replaced, Written::Unknown] {
            let turn = [(0, 4, lock, 0), (0, 4, Stored, 0)];
            assert_eq!(outcomes(&turn.repeat(2)), [Unknown; 4]);
        }
    }

    #[test]
    fn bits_that_are_set_again_and_exchanges_count_too() {
        let bits = [(0, 8, Set, 4), (0, 8, Set, 1), (0, 8, Set, 4)];
        assert_eq!(outcomes(&bits), [Unknown, Unknown, Unchanged]);
        let exchanges = [0, 1, 1].map(|found| (0, 1, Replaced, found));
        assert_eq!(outcomes(&exchanges), [Changed, Unchanged, Unknown]);
    }
}
