//! What one watchpoint window shows: whether two CPUs used the line at once, and for the same
//! bytes or different ones.

use std::time::Duration;

use c2c_model::{Atomicity, Busyness, Hit, LineSize, Tid};

use super::pace;
use crate::count::byte_mask;

/// Fewer lets through threads that take turns every 10 microseconds, and a reader at 10 kHz.
pub const CONFIRMING_ALTERNATIONS: usize = 8;
/// Two hits further apart than this are not simultaneous use.
const ALTERNATION_GAP: Duration = Duration::from_micros(50);
/// With fewer hits than this, bytes can look like one thread's own by chance.
const HITS_TO_OWN: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Contention {
    /// Alternations that moving bytes to another line would end.
    pub false_pairs: usize,
    /// Those that it would not. Some are neither, for lack of evidence.
    pub true_pairs: usize,
}

pub fn confirms(hits: &[Hit], busyness: Busyness) -> bool {
    alternations(hits).count() >= CONFIRMING_ALTERNATIONS && pace::explains(hits, busyness)
}

/// `lock_of` gives the offset of the lock that a hit is known to go with, which this window may not
/// show, and which may lie outside the line.
pub fn classify(hits: &[Hit], mut lock_of: impl FnMut(&Hit) -> Option<i16>) -> Contention {
    let mut contention = Contention::default();
    let mut known = Vec::new();
    for (a, b) in alternations(hits) {
        let key = (a.tid, bytes(a), b.tid, bytes(b));
        let cached = known.iter().find(|(other, _)| *other == key).map(|(_, sharing)| *sharing);
        let sharing = cached.unwrap_or_else(|| {
            let sharing = match lock_of(a) {
                Some(lock) if lock_of(b) == Some(lock) => Some(Sharing::True),
                _ => Pair { hits, threads: [a.tid, b.tid] }.sharing(a, b),
            };
            known.push((key, sharing));
            sharing
        });
        match sharing {
            Some(Sharing::False) => contention.false_pairs += 1,
            Some(Sharing::True) => contention.true_pairs += 1,
            None => {}
        }
    }
    contention
}

/// The hits that go with the line's one lock, each with the bytes from it to that lock.
pub fn guarded(hits: &[Hit]) -> Vec<(&Hit, i16)> {
    let Some((a, b)) = alternations(hits).next() else { return Vec::new() };
    let pair = Pair { hits, threads: [a.tid, b.tid] };
    let is_one = |lock: &u128| lock >> lock.trailing_zeros() <= 0xff;
    let Some(lock) = pair.lock().filter(is_one) else { return Vec::new() };
    let distance = |hit: &Hit| lock.trailing_zeros() as i16 - i16::from(position(hit));
    let of_pair = hits.iter().filter(|hit| hit.exact && pair.threads.contains(&hit.tid));
    of_pair.filter(|hit| pair.is_guarded(hit, lock)).map(|hit| (hit, distance(hit))).collect()
}

/// Consecutive hits from different threads and CPUs, one of them a write.
fn alternations(hits: &[Hit]) -> impl Iterator<Item = (&Hit, &Hit)> {
    hits.iter().zip(hits.iter().skip(1)).filter(|(a, b)| {
        a.tid != b.tid
            && a.cpu != b.cpu
            && b.time.since(a.time) < ALTERNATION_GAP
            && (writes(a) || writes(b))
    })
}

pub fn writes(hit: &Hit) -> bool {
    hit.operand.kind.writes()
}

/// Where a hit starts. A window's hits are all in one line, so counting from the start of the
/// longest line that there could be serves every machine.
pub fn position(hit: &Hit) -> u8 {
    LineSize::LONGEST.offset_of(hit.operand.address)
}

pub fn bytes(hit: &Hit) -> u128 {
    byte_mask(position(hit), if hit.exact { hit.operand.size } else { 8 })
}

#[derive(Clone, Copy)]
enum Sharing {
    False,
    True,
}

/// How two threads use some bytes.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// Both use them, and both write.
    Joint,
    /// Both use them, and this one writes.
    SentBy(Tid),
    /// Only read, or only one thread's.
    Apart,
    TooFewHits,
}

/// A window as it concerns two of its threads.
struct Pair<'a> {
    hits: &'a [Hit],
    threads: [Tid; 2],
}

impl Pair<'_> {
    fn sharing(&self, a: &Hit, b: &Hit) -> Option<Sharing> {
        if bytes(a) & bytes(b) != 0 {
            return (a.exact && b.exact).then_some(Sharing::True);
        }
        if self.lock().is_some_and(|lock| self.is_guarded(a, lock) && self.is_guarded(b, lock)) {
            return Some(Sharing::True);
        }
        match (self.use_of(bytes(a)), self.use_of(bytes(b))) {
            (Use::TooFewHits, _) | (_, Use::TooFewHits) => None,
            (Use::Apart, _) | (_, Use::Apart) => Some(Sharing::False),
            (Use::SentBy(one), Use::SentBy(other)) if one != other => Some(Sharing::False),
            _ => Some(Sharing::True),
        }
    }

    fn hits_on(&self, thread: Tid, mask: u128) -> impl Iterator<Item = &Hit> {
        self.hits.iter().filter(move |hit| hit.tid == thread && bytes(hit) & mask != 0)
    }

    fn use_of(&self, mask: u128) -> Use {
        let [one, other] = self.threads.map(|thread| self.hits_on(thread, mask).count());
        let written = self.threads.map(|thread| self.hits_on(thread, mask).any(writes));
        // A rare visitor does not make the bytes shared.
        let shared = one.min(other) * 8 > one.max(other);
        match written {
            [true, true] if shared => Use::Joint,
            [true, false] if shared => Use::SentBy(self.threads[0]),
            [false, true] if shared => Use::SentBy(self.threads[1]),
            _ if one + other < HITS_TO_OWN => Use::TooFewHits,
            _ => Use::Apart,
        }
    }

    /// Bytes that both threads use, and that are taken the way a lock is.
    fn lock(&self) -> Option<u128> {
        let acquiring =
            self.hits.iter().filter(|hit| hit.operand.atomicity == Atomicity::Acquires).map(bytes);
        let used_by_both = |mask: &u128| {
            self.threads.iter().all(|thread| self.hits_on(*thread, *mask).next().is_some())
        };
        acquiring.filter(used_by_both).reduce(|all, mask| all | mask)
    }

    /// Whether the hit's bytes travel with the lock, so that separating them would gain nothing.
    fn is_guarded(&self, hit: &Hit, lock: u128) -> bool {
        let mask = bytes(hit);
        if mask & lock != 0 {
            return true;
        }
        if hit.operand.atomicity != Atomicity::Plain {
            // What a lock guards needs no atomics.
            return false;
        }
        let (mut uses, mut unguarded) = (0, 0);
        // The thread that last wrote the lock holds it, unless another has used its data since.
        let mut holder = None;
        for other in self.hits.iter().filter(|other| self.threads.contains(&other.tid)) {
            if bytes(other) & lock != 0 {
                holder = holder.filter(|holder| *holder != other.tid);
            } else if writes(other) {
                if bytes(other) & mask != 0 {
                    uses += 1;
                    unguarded += usize::from(holder.is_some_and(|holder| holder != other.tid));
                }
                holder = Some(other.tid);
            }
        }
        let lockings = self.hits_on(hit.tid, lock).count();
        unguarded * 4 <= uses && self.hits_on(hit.tid, mask).count() <= 4 * lockings
    }
}
