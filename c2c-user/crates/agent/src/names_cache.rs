//! Keeps names from one spell to the next. The child that reads them is slow to start on a large
//! binary, but while it lives it takes memory, and its files cannot be unmounted.

use std::time::{Duration, Instant};

use c2c_names::{Names, Options};

/// A child lives this many times as long as it has worked, so that starting again costs little.
const LIFETIME_FACTOR: u32 = 4000;
const MAX_LIFETIME: Duration = Duration::from_secs(3600);

/// The client for names, which is replaced now and then.
pub struct NamesCache {
    options: Options,
    /// The client in use, and when it was made.
    current: Option<(Names, Instant)>,
    /// The CPU time of the earlier children.
    spent: Duration,
}

impl NamesCache {
    pub fn new(options: Options) -> Self {
        Self { options, current: None, spent: Duration::ZERO }
    }

    pub fn names(&mut self) -> Names {
        let new = || (Names::new(self.options.clone()), Instant::now());
        self.current.get_or_insert_with(new).0.clone()
    }

    /// Prepares for a rest of this length. It ends the child, unless that is worth keeping for so
    /// long.
    pub fn rest(&mut self, rest: Duration) {
        let Some((names, made)) = self.current.take() else { return };
        let life = match self.options.debuginfod {
            // A new client would ask the servers again for all the files that they lack.
            Some(_) => MAX_LIFETIME,
            None => (names.cpu_time() * LIFETIME_FACTOR).min(MAX_LIFETIME),
        };
        if made.elapsed() + rest < life {
            names.start_afresh();
            self.current = Some((names, made));
        } else {
            self.spent += names.cpu_time();
        }
    }

    /// Returns the CPU time of all the children so far, and the resident bytes of the current one.
    pub fn footprint(&self) -> (Duration, u64) {
        let Some((names, _)) = &self.current else { return (self.spent, 0) };
        (self.spent + names.cpu_time(), names.memory_bytes())
    }
}
