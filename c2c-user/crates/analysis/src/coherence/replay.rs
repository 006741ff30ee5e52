//! Accesses whose order is known, as watchpoints give them.

use c2c_model::{Bytes, Cpu, Tid};

use super::{Traffic, Use, User};

/// One thread's accesses that follow each other so closely that one transfer serves them all.
#[derive(Clone, Copy, Debug)]
pub struct Touch {
    pub tid: Tid,
    pub cpu: Cpu,
    /// Empty if it only loads a value that is never used, for which any bytes would do.
    pub used: Bytes,
    pub written: Bytes,
    /// What its instructions that only read used.
    pub loaded: Bytes,
}

impl Touch {
    /// Whether it loads some of these bytes only to write others. The CPU runs such a load early,
    /// so the line arrives shared, and has to be fetched again. A load of what is about to be
    /// written does the same, but under any layout.
    fn loads_apart(&self, bytes: Bytes) -> bool {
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
    windows: Vec<(Bytes, Vec<Touch>)>,
}

/// Enough for windows that take turns to cover a line, and few enough to search quickly.
const MOST_WINDOWS: usize = 8;
const MOST_TOUCHES: usize = 128;

impl Replay {
    pub fn add(&mut self, watched: Bytes, mut touches: Vec<Touch>) {
        // Bytes that were touched just once would pass for one thread's own, whoever uses them.
        let (mut once, mut twice) = (Bytes::default(), Bytes::default());
        touches.truncate(MOST_TOUCHES);
        for touch in &touches {
            twice |= once & touch.used;
            once |= touch.used;
        }
        touches.retain(|touch| touch.used.is_empty() || touch.used.overlaps(twice));
        if self.windows.len() == MOST_WINDOWS {
            self.windows.remove(0);
        }
        self.windows.push((watched, touches));
    }

    /// A window is run twice, and only the second run counts. Otherwise each further line of a
    /// layout would get its first access free.
    fn count(&self, bytes: Bytes, is_there: impl Fn(&Touch) -> bool) -> f64 {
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

impl Traffic for Replay {
    fn uses(&self) -> impl Iterator<Item = Use> {
        let touches = self.windows.iter().flat_map(|(_, touches)| touches);
        touches.flat_map(|touch| {
            let parts = [(touch.written, true), (touch.used - touch.written, false)];
            parts.map(|(bytes, writes)| Use { user: User(touch.tid.0), bytes, writes })
        })
    }

    fn transfers(&self) -> f64 {
        self.count(Bytes::ALL, |_| true)
    }

    fn transfers_of(&self, bytes: Bytes) -> f64 {
        self.count(bytes, |touch| touch.used.overlaps(bytes))
    }

    fn saw_both(&self, one: Bytes, other: Bytes) -> bool {
        self.windows.iter().any(|(watched, _)| watched.overlaps(one) && watched.overlaps(other))
    }
}
