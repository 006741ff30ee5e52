//! A live run's journal. If it cannot be written, the run goes on without it.

use std::io;
use std::time::SystemTime;

use anyhow::{Context, Result};
use c2c_journal::Writer;
use c2c_launch::queued::{QueuedWriter, Wait};
use c2c_launch::{Backup, Output};
use c2c_model::{NameTable, Observation, Run};

/// A journal that is being written, with the earlier file of its name, which is set aside.
pub struct Journal {
    output: Output,
    earlier: Option<Backup>,
    writer: io::Result<Writer<QueuedWriter>>,
}

/// A journal whose last entries may still be on their way to its file.
pub struct EndedJournal {
    output: Output,
    earlier: Option<Backup>,
    outlet: io::Result<QueuedWriter>,
}

impl Journal {
    pub fn begin(output: Output, run: &Run) -> Self {
        let mut earlier = None;
        let writer = output.begin().and_then(|(outlet, set_aside)| {
            earlier = set_aside;
            Writer::new(outlet, run, SystemTime::now())
        });
        Self { output, earlier, writer }
    }

    pub fn observe(&mut self, observation: &Observation) {
        self.write(|writer| writer.observe(observation));
    }

    pub fn describe(&mut self, run: &Run) {
        self.write(|writer| writer.describe(run));
    }

    pub fn end(self, names: NameTable) -> EndedJournal {
        let Self { output, earlier, writer } = self;
        EndedJournal { output, earlier, outlet: writer.and_then(|writer| writer.end(names)) }
    }

    fn write(&mut self, write: impl FnOnce(&mut Writer<QueuedWriter>) -> io::Result<()>) {
        if let Ok(Err(error)) = self.writer.as_mut().map(write) {
            self.writer = Err(error);
        }
    }
}

impl EndedJournal {
    /// Waits until the journal is written. An earlier file of its name is deleted only if this one
    /// is whole, and is put back unless this one `is_worth_having`.
    pub fn settle(self, is_worth_having: bool) -> Result<()> {
        let Self { output, earlier, outlet } = self;
        if let Some(earlier) = earlier.as_ref().filter(|_| !is_worth_having) {
            earlier.restore().with_context(|| whereabouts(earlier))?;
            output.say_kept();
            return Ok(());
        }
        let wait = if output.is_stream() { Wait::Briefly } else { Wait::Patiently };
        let written = outlet.and_then(|outlet| outlet.drain(wait));
        let written = written.map_err(|it| output.failure(&it)).context("the journal is cut off");
        match earlier {
            Some(earlier) => {
                written.and_then(|()| Ok(earlier.discard()?)).with_context(|| whereabouts(&earlier))
            }
            None => written,
        }
    }
}

fn whereabouts(earlier: &Backup) -> String {
    format!("the earlier journal is now {}", earlier.path.display())
}
