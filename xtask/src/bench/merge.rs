//! `c2c-live merge` on generated snapshots, of two numbers.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;

use super::diff::snapshot;
use super::quartiles;
use crate::shell::Execute;

const RUNS: usize = 5;
const FINDINGS: usize = 50;

pub fn run(binary: &Path) -> Result<()> {
    // Each has most of its findings in common with its neighbours.
    let files = (0..1000).map(|number| snapshot(&format!("host-{number}"), number / 2, FINDINGS));
    let files = files.collect::<Result<Vec<_>>>()?;
    let seconds = |count: usize| -> Result<f64> {
        let time = |_| {
            let start = Instant::now();
            Command::new(binary).arg("merge").args(&files[..count]).read()?;
            Ok(start.elapsed().as_secs_f64())
        };
        Ok(quartiles((0..RUNS).map(time).collect::<Result<Vec<_>>>()?.into_iter())[1])
    };
    let (few, many, kilobytes) = (seconds(100)?, seconds(1000)?, files[0].metadata()?.len() / 1000);
    println!(
        "merge of 1,000 snapshots of {kilobytes} KB: {many:.2} s, {:.1} times as long as of 100",
        many / few
    );
    Ok(files.iter().try_for_each(fs::remove_file)?)
}
