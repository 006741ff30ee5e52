//! False or true sharing from samples alone, for lines that watchpoints have not seen.

use c2c_model::Kind;
use rustc_hash::FxHashMap;

use crate::count::{AccessKey, LineTally, Touch, byte_mask};

#[derive(Clone, Copy, Default)]
struct Uses {
    all: u64,
    writes: u64,
    /// The samples that paid for the sharing.
    cost: u64,
    locks: bool,
}

impl Uses {
    fn add(&mut self, other: Self) {
        self.all += other.all;
        self.writes += other.writes;
        self.cost += other.cost;
        self.locks |= other.locks;
    }
}

/// The share of the line's cost that is false sharing, or `None` if no sample shows the other
/// side. It goes by hardware samples where they prove sharing, and otherwise by the timer's.
pub fn false_share(line: &LineTally) -> Option<f64> {
    let by_hardware = line.transfers > 0;
    let mut by_user: FxHashMap<u32, FxHashMap<u128, Uses>> = FxHashMap::default();
    let mut by_bytes: FxHashMap<u128, Uses> = FxHashMap::default();
    for (key, row) in line.rows.iter().filter(|(key, _)| key.is_hardware() == by_hardware) {
        let Some(who) = key.who else { continue };
        // Kernel code runs on behalf of whichever thread is there.
        let user = if line.place.address.is_kernel() { who.cpu.0.into() } else { who.tid.0 };
        let (mask, uses) = uses(key, row.samples);
        by_user.entry(user).or_default().entry(mask).or_default().add(uses);
        by_bytes.entry(mask).or_default().add(uses);
    }

    let (mut false_cost, mut true_cost) = (0, 0);
    for own in by_user.values() {
        // Other users' samples in conflict with these uses: on the same bytes, and on any.
        let conflicts = |mask: u128, uses: &Uses| {
            by_bytes.iter().fold((0, 0), |(same, any), (other_mask, all)| {
                let mine = own.get(other_mask).copied().unwrap_or_default();
                let count =
                    if uses.writes > 0 { all.all - mine.all } else { all.writes - mine.writes };
                (same + if mask & other_mask != 0 { count } else { 0 }, any + count)
            })
        };
        let is_true = |(same, any): (u64, u64)| same > 0 && same * 20 >= any;
        // What else a thread touches in the line of a lock that it takes comes with the lock.
        let takes_lock =
            own.iter().any(|(mask, uses)| uses.locks && is_true(conflicts(*mask, uses)));
        for (mask, uses) in own {
            match conflicts(*mask, uses) {
                (_, 0) => {}
                found if takes_lock || is_true(found) => true_cost += uses.cost,
                _ => false_cost += uses.cost,
            }
        }
    }
    (false_cost + true_cost > 0).then(|| false_cost as f64 / (false_cost + true_cost) as f64)
}

fn uses(key: &AccessKey, samples: u64) -> (u128, Uses) {
    let (size, costs, locks) = match key.touch {
        Touch::Decoded { size, acquires, .. } => (size.unwrap_or(8), true, acquires),
        // Hardware gives the first byte only.
        Touch::Hardware { class, .. } => (1, class.proves_sharing(), key.kind() == Kind::Rmw),
    };
    let when = |condition| if condition { samples } else { 0 };
    let uses = Uses { all: samples, writes: when(key.kind().writes()), cost: when(costs), locks };
    (byte_mask(key.offset, size), uses)
}
