//! Saves a snapshot when the user presses `w` in the view.

use std::path::{Path, PathBuf};

use anyhow::Result;
use c2c_launch::Output;
use c2c_report::Report;

pub const DEFAULT_SNAPSHOT: &str = "c2c-live.json";

/// The file that `w` saves to. It replaces only what it has saved itself, or the file that `-o`
/// gives the run.
pub struct SaveKey {
    own: Option<PathBuf>,
}

impl SaveKey {
    pub fn new(output: Option<PathBuf>) -> Self {
        Self { own: output }
    }

    /// Saves a snapshot, and returns its path.
    pub fn save(&mut self, report: &Report) -> Result<&Path> {
        let write = |out: &mut dyn std::io::Write| c2c_snapshot::write(report, out);
        let path = match self.own.clone() {
            Some(path) => Output::create(&path, "-o")?.commit(write).map(|()| path)?,
            None => Output::commit_anew(numbered, "-o", write)?,
        };
        Ok(self.own.insert(path))
    }
}

fn numbered(number: u32) -> PathBuf {
    if number == 1 { DEFAULT_SNAPSHOT.into() } else { format!("c2c-live-{number}.json").into() }
}

/// Returns whether `w` may have saved a file of this name.
pub fn is_saved(name: &str) -> bool {
    let number =
        name.strip_prefix("c2c-live-").and_then(|it| it.strip_suffix(".json")?.parse().ok());
    numbered(number.unwrap_or(1)) == *name
}
