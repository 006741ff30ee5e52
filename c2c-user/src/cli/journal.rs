//! `--journal`, which every kind of live run takes.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use c2c_launch::Output;
use clap::Args;

use super::delivery::DeliveryArgs;

#[derive(Args, Debug)]
pub struct JournalArgs {
    /// Also write the run's observations to this file, for `report -i` to judge again
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
}

impl JournalArgs {
    /// Finds any fault before work begins, and changes nothing yet.
    pub fn prepare(&self, delivery: &DeliveryArgs) -> Result<Option<Output>> {
        let Some(path) = &self.journal else { return Ok(None) };
        ensure!(
            path != "-",
            "--journal cannot share standard output with the report. Give it a file"
        );
        let output = Output::create(path, "--journal")?;
        ensure!(
            delivery.files().all(|other| resolved(other) != resolved(path)),
            "--journal names the same file as -o or --accept. Give it a file of its own"
        );
        Ok(Some(output))
    }
}

/// The same for every way to write one file's path, even before the file exists.
fn resolved(path: &Path) -> Option<PathBuf> {
    let absolute = std::path::absolute(path).ok()?;
    let in_directory = || Some(absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?));
    absolute.canonicalize().ok().or_else(in_directory)
}
