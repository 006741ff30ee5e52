//! Reads the two kinds of list that are common in /sys and /proc.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use c2c_model::Cpu;

/// Reads a file that lists CPUs, such as `0-3,8`.
pub fn cpu_list(path: impl AsRef<Path>) -> Option<Vec<Cpu>> {
    Cpu::parse_list(&fs::read_to_string(path).ok()?)
}

/// Returns the numbers of a directory's entries that are called `prefix` and a number.
pub fn numbered<T: FromStr>(directory: PathBuf, prefix: &str) -> impl Iterator<Item = T> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(move |entry| entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok())
}
