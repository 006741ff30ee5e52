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

use crate::support::{c2c_live, have, in_repository, say_skipped};

/// Returns a recording from real hardware, or `None` if the test has to skip. The recordings are
/// not ours to ship, so even CI skips them where there is no `../shared` at all.
fn real(name: &str) -> Option<PathBuf> {
    let (shared, what) = (in_repository("../shared"), "../shared/recordings");
    if !shared.exists() {
        say_skipped(what);
        return None;
    }
    Some(shared.join("recordings").join(name)).filter(|path| have(path.exists(), what))
}

fn report(file: &Path) -> Command {
    let mut command = c2c_live();
    command.args(["report", "-i"]).arg(file);
    command
}
