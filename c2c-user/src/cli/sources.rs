//! The flags that every kind of live run has.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use c2c_capture::{self as capture, SourceChoice};
use c2c_names as names;
use clap::Args;

const HIGHEST_FREQUENCY: u64 = 100_000;

// The flags that say where samples and debug files come from.
#[derive(Args, Debug)]
pub struct SourceArgs {
    /// Where samples come from
    #[arg(long, value_enum, default_value_t)]
    pub source: SourceChoice,
    /// Set no watchpoints, and so leave the timer's suspects unconfirmed
    #[arg(long)]
    no_watchpoints: bool,
    /// Look for debug files here too
    #[arg(long, value_name = "DIR")]
    pub debug_dir: Vec<PathBuf>,
}

impl SourceArgs {
    pub fn capture(&self) -> capture::Options {
        let (sources, no_watchpoints) = (self.source, self.no_watchpoints);
        capture::Options { sources, no_watchpoints, ..capture::Options::default() }
    }
}

// The flag that sets the rate of samples.
#[derive(Args, Debug)]
pub struct FrequencyArg {
    /// A steady number of samples a second, for each source and CPU [default: timer 397, and fewer
    /// once nothing is new; hardware 1000, or 4000 alone]
    #[arg(short = 'F', long = "freq", value_name = "HZ", value_parser = frequency)]
    pub hertz: Option<u64>,
}

/// Returns where to look for names, by the flags and by the environment's debuginfod servers.
pub fn name_options(dirs: &[PathBuf], vmlinux: Option<PathBuf>, no_source: bool) -> names::Options {
    let (debug_dirs, debuginfod) = (dirs.into(), names::Debuginfod::from_environment());
    names::Options { debug_dirs, debuginfod, vmlinux, no_source, ..names::Options::default() }
}

fn frequency(text: &str) -> Result<u64> {
    let hertz = if text == "max" { HIGHEST_FREQUENCY } else { text.parse().unwrap_or(0) };
    ensure!((1..=HIGHEST_FREQUENCY).contains(&hertz), "give 1 to {HIGHEST_FREQUENCY}, or max");
    Ok(hertz)
}
