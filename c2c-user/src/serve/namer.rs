//! Names from one spell to the next. The child that reads them is slow to start on a large binary,
//! but while it lives it takes memory, and its files cannot be unmounted.

use std::time::{Duration, Instant};

use c2c_names::{Names, Options};

/// A child lives so many times as long as it has worked, so that starting again costs little.
const LIFE_TO_WORK: u32 = 4000;
const LONGEST_LIFE: Duration = Duration::from_secs(3600);

pub struct Namer {
    options: Options,
    /// With when they were made.
    current: Option<(Names, Instant)>,
    /// That of the earlier children.
    spent: Duration,
}

impl Namer {
    pub fn new(options: Options) -> Self {
        Self { options, current: None, spent: Duration::ZERO }
    }

    pub fn names(&mut self) -> Names {
        let new = || (Names::new(self.options.clone()), Instant::now());
        self.current.get_or_insert_with(new).0.clone()
    }

    /// Lets go of all that is not worth keeping for so long.
    pub fn rest(&mut self, rest: Duration) {
        let Some((names, made)) = self.current.take() else { return };
        let life = match self.options.debuginfod {
            // New ones would ask the servers again for all that those lack.
            Some(_) => LONGEST_LIFE,
            None => (names.cpu_time() * LIFE_TO_WORK).min(LONGEST_LIFE),
        };
        if made.elapsed() + rest < life {
            names.start_afresh();
            self.current = Some((names, made));
        } else {
            self.spent += names.cpu_time();
        }
    }

    pub fn cpu_time(&self) -> Duration {
        self.spent + self.current.iter().map(|(names, _)| names.cpu_time()).sum()
    }

    pub fn memory_bytes(&self) -> u64 {
        self.current.as_ref().map_or(0, |(names, _)| names.memory_bytes())
    }
}
