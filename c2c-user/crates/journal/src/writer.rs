//! Writes a journal as its run goes.

use std::borrow::Cow;
use std::io::{self, Write};
use std::time::SystemTime;

use c2c_model::{Observation, Run};

use crate::entry::Entry;
use crate::frames::FrameWriter;
use crate::transcript::Transcript;

/// Entries wait for the next drain, unless they come to this much.
const MAX_PENDING_BYTES: usize = 1 << 20;

pub struct Writer<W> {
    frames: FrameWriter<W>,
    pending: Vec<u8>,
    described: Run,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, run: &Run, began: SystemTime) -> io::Result<Self> {
        let mut writer =
            Self { frames: FrameWriter::new(out)?, pending: Vec::new(), described: run.clone() };
        writer.add(&Entry::Start { began, run: run.clone() })?;
        writer.flush()?;
        Ok(writer)
    }

    /// A drain is written out at once, so a profiler that is killed loses only what was still in
    /// the kernel.
    pub fn observe(&mut self, observation: &Observation) -> io::Result<()> {
        self.add(&Entry::Observation(Cow::Borrowed(observation)))?;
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
        self.add(&Entry::Run(run.clone()))
    }

    /// Gives back what it wrote to.
    pub fn end(mut self, names: Transcript) -> io::Result<W> {
        self.add(&Entry::End(names))?;
        self.flush()?;
        Ok(self.frames.out)
    }

    fn add(&mut self, entry: &Entry) -> io::Result<()> {
        postcard::to_io(entry, &mut self.pending).map(drop).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.frames.write(&std::mem::take(&mut self.pending))
    }
}
