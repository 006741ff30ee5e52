//! Times `c2c-live diff` and `c2c-live merge` on generated snapshots, each at two sizes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};

use super::support::quartiles;
use crate::shell::{Execute, root, target_dir};

const RUNS: usize = 5;

pub fn diff(binary: &Path) -> Result<()> {
    let seconds = |findings| -> Result<f64> {
        // A tenth of the findings are fixed, and as many are new.
        let files = [snapshot("before", 0, findings)?, snapshot("after", findings / 10, findings)?];
        let seconds = median_seconds(binary, "diff", &files)?;
        files.iter().try_for_each(fs::remove_file)?;
        Ok(seconds)
    };
    let (few, many) = (seconds(1000)?, seconds(10_000)?);
    println!("diff of 10,000 findings: {many:.3} s, {:.1} times as long as of 1,000", many / few);
    Ok(())
}

pub fn merge(binary: &Path) -> Result<()> {
    // Each has 50 findings, of which it has most in common with its neighbours.
    let files = (0..1000).map(|number| snapshot(&format!("host-{number}"), number / 2, 50));
    let files = files.collect::<Result<Vec<_>>>()?;
    let seconds = |count: usize| median_seconds(binary, "merge", &files[..count]);
    let (few, many, kilobytes) = (seconds(100)?, seconds(1000)?, files[0].metadata()?.len() / 1000);
    println!(
        "merge of 1,000 snapshots of {kilobytes} KB: {many:.2} s, {:.1} times as long as of 100",
        many / few
    );
    Ok(files.iter().try_for_each(fs::remove_file)?)
}

fn median_seconds(binary: &Path, verb: &str, files: &[PathBuf]) -> Result<f64> {
    let time = |_| {
        let start = Instant::now();
        Command::new(binary).arg(verb).args(files).read()?;
        Ok(start.elapsed().as_secs_f64())
    };
    Ok(quartiles((0..RUNS).map(time).collect::<Result<Vec<_>>>()?)[1])
}

/// Writes a snapshot that has the fixture's finding many times over, each in an object of its own.
/// All the findings have one function in common, and have the other to themselves.
fn snapshot(name: &str, first: usize, findings: usize) -> Result<PathBuf> {
    let mut snapshot: Value =
        serde_json::from_slice(&fs::read(root().join("tests/fixtures/snapshot-v1.json"))?)?;
    let mut finding = snapshot["findings"][0].clone();
    for pointer in ["/time_percent", "/false_percent", "/executables/0/samples"] {
        if let Some(share) = finding.pointer_mut(pointer) {
            *share = share.as_f64().map(|share| share / findings as f64).into();
        }
    }
    let [finding, line] = [&finding, &snapshot["lines"][0]].map(Value::to_string);
    let copy = |text: &str, number: usize| -> Result<Value> {
        let renamed = ["config", "Config", "touch"]
            .iter()
            .fold(text.to_owned(), |text, name| text.replace(name, &format!("{name}{number}")));
        let moved = renamed.replace("0x558ba3e23100", &format!("{:#x}", number << 7));
        Ok(serde_json::from_str(&moved)?)
    };
    let (mut all_findings, mut all_lines) = (Vec::new(), Vec::new());
    for (index, number) in (first..first + findings).enumerate() {
        let mut line = copy(&line, number)?;
        (line["finding"], line["pair"]) = (json!(index), json!(index));
        all_lines.push(line);
        all_findings.push(copy(&finding, number)?);
    }
    (snapshot["findings"], snapshot["lines"]) = (all_findings.into(), all_lines.into());
    let path = target_dir().join(format!("bench-{name}.json"));
    fs::write(&path, serde_json::to_vec_pretty(&snapshot)?)?;
    Ok(path)
}
