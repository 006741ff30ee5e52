//! What several benchmarks need: their C programs, and a summary of repeated measurements.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::shell::{Execute, root, target_dir};

/// Compiles a program of tests/programs, and returns its path.
pub fn compile(name: &str) -> Result<PathBuf> {
    let (source, program) =
        (root().join(format!("tests/programs/{name}.c")), target_dir().join(name));
    Command::new("gcc").args(["-O2", "-g", "-pthread", "-o"]).args([&program, &source]).run()?;
    Ok(program)
}

/// Returns the lower quartile, the median and the upper quartile.
pub fn quartiles(values: impl IntoIterator<Item = f64>) -> [f64; 3] {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values.get(values.len() * quarter / 4).copied().unwrap_or(f64::NAN))
}
