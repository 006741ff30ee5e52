//! `c2c-live merge`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use c2c_compare::merge::Merger;
use c2c_views::Display;
use clap::Args;

use super::delivery::DeliveryArgs;
use super::input;

// The arguments of `c2c-live merge`.
#[derive(Args, Debug)]
pub struct MergeArgs {
    /// As -o saves them, as an agent serves them, or earlier sums
    #[arg(required = true, value_name = "SNAPSHOT")]
    snapshots: Vec<PathBuf>,
    /// Write the sum to this file, instead of printing it
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl MergeArgs {
    pub fn run(self) -> Result<ExitCode> {
        let inputs = Vec::from_iter(self.snapshots.iter().map(|path| ("the input", &**path)));
        let delivery =
            DeliveryArgs::snapshot(self.output).prepare(Display::default(), &inputs, None)?;
        let mut merger = Merger::default();
        for path in &self.snapshots {
            let added = merger.add(&c2c_snapshot::open(path)?);
            added.with_context(|| format!("cannot merge {}", input::name(path)))?;
        }
        delivery.deliver(merger.finish().context("give at least one snapshot")?)
    }
}
