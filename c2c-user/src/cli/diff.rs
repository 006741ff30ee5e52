//! `c2c-live diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use c2c_snapshot::{diff, file};
use clap::Args;

use super::delivery::print;

#[derive(Args, Debug)]
pub struct DiffArgs {
    /// A snapshot from before the change, as -o saves it
    before: PathBuf,
    /// One from after it
    after: PathBuf,
}

impl DiffArgs {
    pub fn run(self) -> Result<ExitCode> {
        let (before, after) = (file::open(&self.before)?, file::open(&self.after)?);
        print(|out| diff::write(&before, &after, out))?;
        Ok(ExitCode::SUCCESS)
    }
}
