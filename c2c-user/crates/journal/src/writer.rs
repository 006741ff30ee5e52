//! Writes a journal as its run goes.

use std::borrow::Cow;
use std::io::{self, Write};
use std::time::SystemTime;

use c2c_model::{NameTable, Observation, Run};
use prost::Message;

use crate::entry::JournalEntry;
use crate::frames::FrameWriter;
use crate::messages;
use crate::wire::Wire;

/// Entries wait for the next drain, unless they come to this much.
const MAX_PENDING_BYTES: usize = 1 << 20;

/// A journal that is being written.
pub struct Writer<W> {
    frames: FrameWriter<W>,
    pending: Vec<u8>,
    described: Run,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, run: &Run, began: SystemTime) -> io::Result<Self> {
        let mut writer =
            Self { frames: FrameWriter::new(out)?, pending: Vec::new(), described: run.clone() };
        writer.add(&JournalEntry::Start { began, run: run.clone() })?;
        writer.flush()?;
        Ok(writer)
    }

    /// A drain is written out at once, so a profiler that is killed loses only what was still in
    /// the kernel.
    pub fn observe(&mut self, observation: &Observation) -> io::Result<()> {
        self.add(&JournalEntry::Observation(Cow::Borrowed(observation)))?;
        // Other batches have no time of their own.
        let is_drain =
            matches!(observation, Observation::Batch(it) if it.time > self.described.started);
        if is_drain || self.pending.len() > MAX_PENDING_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn describe(&mut self, run: &Run) -> io::Result<()> {
        if *run == self.described {
            return Ok(());
        }
        self.described = run.clone();
        self.add(&JournalEntry::Run(run.clone()))
    }

    /// Ends the journal with the run's names, and gives back what it wrote to.
    pub fn end(mut self, names: NameTable) -> io::Result<W> {
        self.add(&JournalEntry::End(names.into()))?;
        self.flush()?;
        Ok(self.frames.out)
    }

    fn add(&mut self, entry: &JournalEntry) -> io::Result<()> {
        Ok(Wire::<messages::Entry>::encode(entry).encode_length_delimited(&mut self.pending)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.frames.write(&std::mem::take(&mut self.pending))
    }
}
