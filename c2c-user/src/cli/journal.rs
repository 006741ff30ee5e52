//! `--journal`, which every kind of live run takes.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use c2c_launch::Output;
use clap::Args;

// The flag that asks for a journal.
#[derive(Args, Debug)]
pub struct JournalArgs {
    /// Also write the run's observations to this file, for `report -i` to judge again
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
}

impl JournalArgs {
    pub fn path(&self) -> Option<&Path> {
        self.journal.as_deref()
    }

    /// Finds any fault before work begins, and changes nothing yet.
    pub fn prepare(&self) -> Result<Option<Output>> {
        let Some(path) = &self.journal else { return Ok(None) };
        ensure!(
            path != "-",
            "--journal cannot share standard output with the report. Give it a file"
        );
        Output::create(path, "--journal").map(Some)
    }
}
