//! Accesses whose order is known, as watchpoints give them.

use c2c_model::{ByteSet, Cpu, Tid};

use super::{Traffic, Use, User};
use crate::constants::CONFIRMING_TRANSFERS;

/// One thread's accesses that follow each other so closely that one transfer serves them all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Touch {
    pub tid: Tid,
    pub cpu: Cpu,
    /// Empty if it only loads a value that is never used, for which any bytes would do.
    pub used: ByteSet,
    pub written: ByteSet,
    /// What its instructions that only read used.
    pub loaded: ByteSet,
}

impl Touch {
    /// Whether it loads some of these bytes only to write others. The CPU runs such a load early,
    /// so the line arrives shared, and has to be fetched again. A load of what is about to be
    /// written does the same, but under any layout.
    fn loads_apart(&self, bytes: ByteSet) -> bool {
        self.loaded.overlaps(bytes) && !self.loaded.overlaps(bytes & self.written)
    }
}

/// Who has a copy of a line.
#[derive(Default)]
pub struct Copies {
    /// The last writer first.
    holders: Vec<(Cpu, Tid)>,
    /// Until then, it may have been in every cache all along.
    was_written: bool,
}

impl Copies {
    /// Returns whom the access had to wait for, if it needed a transfer.
    pub fn access(&mut self, touch: &Touch, writes: bool) -> Option<(Cpu, Tid)> {
        if !writes && self.holders.iter().any(|(cpu, _)| *cpu == touch.cpu) {
            return None;
        }
        let other = self.holders.iter().copied().find(|(cpu, _)| *cpu != touch.cpu);
        if writes {
            self.holders.clear();
            self.was_written = true;
        }
        self.holders.push((touch.cpu, touch.tid));
        other.filter(|_| self.was_written)
    }
}

/// The touches of a line's latest confirming windows.
#[derive(Debug, Default)]
pub struct Replay {
    /// Each with the bytes that it watched, oldest first.
    windows: Vec<(ByteSet, Vec<Touch>)>,
    /// Windows with too few writes to be replayed alone, end to end.
    pieces: (ByteSet, Vec<Touch>),
}

/// Enough for windows that take turns to cover a line, and few enough to search quickly.
const MAX_WINDOWS: usize = 8;
const MAX_TOUCHES: usize = 128;

impl Replay {
    pub fn add(&mut self, watched: ByteSet, mut touches: Vec<Touch>) {
        touches.truncate(MAX_TOUCHES);
        let twice = touched_twice(&touches);
        touches.retain(|touch| touch.used.is_empty() || touch.used.overlaps(twice));
        if self.windows.len() == MAX_WINDOWS {
            self.windows.remove(0);
        }
        self.windows.push((watched, touches));
    }

    /// Forgets the windows that saw only some of what a newer one sees. Without the loads, they hold
    /// far more writes than it can, and would outweigh it. Returns whether there were any.
    pub fn forget_narrower(&mut self, watched: ByteSet, used: ByteSet) -> bool {
        let is_narrower = |(its, touches): &mut (ByteSet, Vec<Touch>)| {
            !(used - *its).is_empty() && touches.iter().all(|it| (it.used - watched).is_empty())
        };
        self.windows.extract_if(.., is_narrower).count() > 0
    }

    pub fn add_piece(&mut self, watched: ByteSet, touches: impl Iterator<Item = Touch>) {
        let (all_watched, joined) = &mut self.pieces;
        *all_watched |= watched;
        for touch in touches {
            // A thread's move to another CPU between two windows is no sharing, so each gets its own.
            let own = joined.iter().find(|it| it.tid == touch.tid).map(|it| it.cpu);
            let touch = Touch { cpu: own.unwrap_or(Cpu(joined.len() as u16)), ..touch };
            // Until the next write, a load that comes again finds its copy there.
            let mut since_write = joined.iter().rev().take_while(|it| it.written.is_empty());
            if !touch.written.is_empty() || !since_write.any(|it| *it == touch) {
                joined.push(touch);
            }
        }
        let twice = touched_twice(joined);
        let writes = joined.iter().filter(|touch| touch.written.overlaps(twice)).count();
        if writes >= CONFIRMING_TRANSFERS || joined.len() >= MAX_TOUCHES {
            let (watched, touches) = std::mem::take(&mut self.pieces);
            self.add(watched, touches);
        }
    }

    /// A window is run twice, and only the second run counts. Otherwise each further line of a
    /// layout would get its first access free.
    fn count(&self, bytes: ByteSet, is_there: impl Fn(&Touch) -> bool) -> f64 {
        let transfers = self.windows.iter().map(|(_, touches)| {
            let mut copies = Copies::default();
            let mut run = || {
                let there = touches.iter().filter(|touch| is_there(touch));
                let accesses = there.flat_map(|touch| {
                    let early_load = touch.loads_apart(bytes).then_some((touch, false));
                    early_load.into_iter().chain([(touch, touch.written.overlaps(bytes))])
                });
                accesses.filter_map(|(touch, writes)| copies.access(touch, writes)).count()
            };
            run();
            run()
        });
        transfers.sum::<usize>() as f64
    }
}

/// Bytes that were touched just once would pass for one thread's own, whoever uses them.
fn touched_twice(touches: &[Touch]) -> ByteSet {
    let (mut once, mut twice) = (ByteSet::default(), ByteSet::default());
    for touch in touches {
        twice |= once & touch.used;
        once |= touch.used;
    }
    twice
}

impl Traffic for Replay {
    fn uses(&self) -> impl Iterator<Item = Use> {
        let touches = self.windows.iter().flat_map(|(_, touches)| touches);
        touches.flat_map(|touch| {
            let parts = [(touch.written, true), (touch.used - touch.written, false)];
            parts.map(|(bytes, writes)| Use { user: User(touch.tid.0), bytes, writes })
        })
    }

    fn transfers(&self) -> f64 {
        self.count(ByteSet::ALL, |_| true)
    }

    fn transfers_of(&self, bytes: ByteSet) -> f64 {
        self.count(bytes, |touch| touch.used.overlaps(bytes))
    }

    fn saw_both(&self, one: ByteSet, other: ByteSet) -> bool {
        self.windows.iter().any(|(watched, _)| watched.overlaps(one) && watched.overlaps(other))
    }
}
