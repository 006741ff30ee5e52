//! `c2c-live report` on perf.data files.

mod call_graphs;
mod damaged;
mod differential;
pub mod figures;
pub mod formats;
mod meaning;
pub mod scenes;
mod writer;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{c2c_live, have, in_repository};

/// A recording from real hardware, or `None` if the test has to skip.
fn real(name: &str) -> Option<PathBuf> {
    let path = in_repository("../shared/recordings").join(name);
    have(path.exists(), "../shared/recordings").then_some(path)
}

fn report(file: &Path) -> Command {
    let mut command = c2c_live();
    command.args(["report", "-i"]).arg(file);
    command
}
