//! Reads a journal from start to end, a frame at a time.

use std::io::Read;
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use c2c_model::{NameTable, Observation, Run};
use prost::Message;

use crate::check::Check;
use crate::entry::JournalEntry;
use crate::frames::{FrameReader, NOTHING_IN_IT, OLDEST_VERSION};
use crate::wire::{Undecodable, Wire};
use crate::{messages, version_6};

/// A journal whose first entry has been read.
pub struct Reader<R> {
    entries: Entries<R>,
    began: SystemTime,
    run: Run,
}

/// What is known once all of a journal has been read.
pub struct Ending {
    pub began: SystemTime,
    /// The run, as it was last described.
    pub run: Run,
    /// The names are missing if the journal is cut off.
    pub names: Option<NameTable>,
    /// How many entries were skipped, because only a later release knows what they hold.
    pub skipped: u64,
}

impl<R: Read> Reader<R> {
    pub fn new(source: R) -> Result<Self> {
        let mut entries = Entries::new(source)?;
        match entries.next()? {
            Some(JournalEntry::Start { began, run }) => Ok(Self { entries, began, run }),
            _ if entries.skipped > 0 => bail!(
                "the journal describes its run in terms that this c2c-live does not know. Upgrade \
                 c2c-live or, if the file may be damaged, copy it again"
            ),
            first => {
                first.context(NOTHING_IN_IT).and(Err(entries.frames.damaged("it has no start")))
            }
        }
    }

    /// Returns the run, as it was described at its start.
    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn replay(self, mut observe: impl FnMut(&Observation)) -> Result<Ending> {
        let Self { mut entries, began, mut run } = self;
        let (mut check, mut names) = (Check::default(), None);
        while let Some(entry) = entries.next()? {
            match entry {
                JournalEntry::Start { .. } => {
                    return Err(entries.frames.damaged("it starts twice"));
                }
                JournalEntry::Observation(observation) => {
                    check.observation(&observation).map_err(|why| entries.frames.damaged(why))?;
                    observe(&observation);
                }
                JournalEntry::Run(described) => run = described,
                JournalEntry::End(stored) => {
                    entries.frames.expect_end()?;
                    names = Some(stored.into());
                    break;
                }
            }
        }
        Ok(Ending { began, run, names, skipped: entries.skipped })
    }
}

/// The entries of all of a journal's frames.
pub struct Entries<R> {
    frames: FrameReader<R>,
    frame: Vec<u8>,
    taken: usize,
    skipped: u64,
}

impl<R: Read> Entries<R> {
    pub fn new(source: R) -> Result<Self> {
        Ok(Self { frames: FrameReader::new(source)?, frame: Vec::new(), taken: 0, skipped: 0 })
    }

    /// Returns the next entry of a known kind.
    pub fn next(&mut self) -> Result<Option<JournalEntry<'static>>> {
        loop {
            if self.taken == self.frame.len() {
                let Some(frame) = self.frames.read()? else { return Ok(None) };
                (self.frame, self.taken) = (frame, 0);
            }
            let mut rest = &self.frame[self.taken..];
            let message = match self.frames.version {
                OLDEST_VERSION => version_6::upgrade(&mut rest)
                    .and_then(|it| messages::Entry::decode_length_delimited(&it[..]).ok()),
                _ => messages::Entry::decode_length_delimited(&mut rest).ok(),
            };
            self.taken = self.frame.len() - rest.len();
            match message.ok_or(Undecodable::Damaged).and_then(Wire::decode) {
                Ok(entry) => return Ok(Some(entry)),
                Err(Undecodable::UnknownKind) => self.skipped += 1,
                Err(Undecodable::Damaged) => {
                    return Err(self.frames.damaged("an entry cannot be decoded"));
                }
            }
        }
    }
}
