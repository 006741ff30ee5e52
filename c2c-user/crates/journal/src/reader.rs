//! Reads a journal from start to end, a frame at a time.

use std::io::Read;
use std::time::SystemTime;

use anyhow::{Context, Result};
use c2c_model::{Observation, Run};
use postcard::take_from_bytes;

use crate::check::Check;
use crate::entry::Entry;
use crate::frames::{FrameReader, NOTHING_IN_IT};
use crate::transcript::Transcript;
use crate::{version_1, version_2, version_3, version_4};

pub struct Reader<R> {
    entries: Entries<R>,
    began: SystemTime,
    run: Run,
}

/// What is known once all of a journal has been read.
pub struct Ending {
    pub began: SystemTime,
    /// As it was last described.
    pub run: Run,
    /// Unset if the journal is cut off.
    pub names: Option<Transcript>,
}

impl<R: Read> Reader<R> {
    pub fn new(source: R) -> Result<Self> {
        let mut entries =
            Entries { frames: FrameReader::new(source)?, frame: Vec::new(), taken: 0 };
        match entries.next()?.context(NOTHING_IN_IT)? {
            Entry::Start { began, run } => Ok(Self { entries, began, run }),
            _ => Err(entries.frames.damaged("it has no start")),
        }
    }

    /// As it was described at its start.
    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn replay(self, mut observe: impl FnMut(&Observation)) -> Result<Ending> {
        let Self { mut entries, began, mut run } = self;
        let mut check = Check::default();
        while let Some(entry) = entries.next()? {
            match entry {
                Entry::Start { .. } => return Err(entries.frames.damaged("it starts twice")),
                Entry::Observation(observation) => {
                    check.observation(&observation).map_err(|why| entries.frames.damaged(why))?;
                    observe(&observation);
                }
                Entry::Run(described) => run = described,
                Entry::End(names) => {
                    entries.frames.expect_end()?;
                    return Ok(Ending { began, run, names: Some(names) });
                }
            }
        }
        Ok(Ending { began, run, names: None })
    }
}

struct Entries<R> {
    frames: FrameReader<R>,
    frame: Vec<u8>,
    taken: usize,
}

impl<R: Read> Entries<R> {
    fn next(&mut self) -> Result<Option<Entry<'static>>> {
        if self.taken == self.frame.len() {
            let Some(frame) = self.frames.read()? else { return Ok(None) };
            (self.frame, self.taken) = (frame, 0);
        }
        let bytes = &self.frame[self.taken..];
        let taken = match self.frames.version {
            1 => take_from_bytes(bytes).map(|(old, rest)| (version_1::upgrade(old), rest)),
            2 => take_from_bytes(bytes).map(|(old, rest)| (version_2::upgrade(old), rest)),
            3 => take_from_bytes(bytes).map(|(old, rest)| (version_3::upgrade(old), rest)),
            4 => take_from_bytes(bytes).map(|(old, rest)| (version_4::upgrade(old), rest)),
            // Version 6 only adds kinds of observation, of sample and of outcome.
            _ => take_from_bytes(bytes),
        };
        let (entry, rest) = taken.map_err(|_| self.frames.damaged("an entry cannot be decoded"))?;
        self.taken = self.frame.len() - rest.len();
        Ok(Some(entry))
    }
}
