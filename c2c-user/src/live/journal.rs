//! A live run's journal. If it cannot be written, the run goes on without it.

use std::fs::File;
use std::io;
use std::time::SystemTime;

use anyhow::{Context, Result};
use c2c_journal::{Transcript, Writer};
use c2c_launch::Output;
use c2c_model::{Observation, Run};

pub struct Journal {
    output: Output,
    writer: io::Result<Writer<File>>,
}

impl Journal {
    pub fn begin(output: Output, run: &Run) -> Self {
        let writer = output.begin().and_then(|file| Writer::new(file, run, SystemTime::now()));
        Self { output, writer }
    }

    pub fn observe(&mut self, observation: &Observation) {
        self.write(|writer| writer.observe(observation));
    }

    pub fn describe(&mut self, run: &Run) {
        self.write(|writer| writer.describe(run));
    }

    pub fn end(self, names: Transcript) -> Result<()> {
        let ended = self.writer.and_then(|writer| writer.end(names));
        ended.map_err(|error| self.output.failure(&error)).context("the journal is cut off")
    }

    fn write(&mut self, write: impl FnOnce(&mut Writer<File>) -> io::Result<()>) {
        if let Ok(Err(error)) = self.writer.as_mut().map(write) {
            self.writer = Err(error);
        }
    }
}
