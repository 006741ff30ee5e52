//! Flags, and the commands that they select.
//!
//! clap turns doc comments into help, so most of the structs of flags have plain comments.

mod argv;
mod delivery;
mod diff;
mod display;
mod files;
mod input;
mod journal;
mod live;
mod manuals;
mod merge;
mod perf_flags;
mod record;
mod report;
mod repository;
mod serve;
mod sources;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use c2c_demo as demo;
use c2c_launch::queued::{self, Wait};
use c2c_launch::spool;
use c2c_model::Text;
use c2c_names as names;
use clap::{CommandFactory, Parser, Subcommand};

use crate::doctor;

/// A live, top-style profiler of cache-line contention.
///
/// It finds the cache lines that CPUs fight over, says whether the sharing is false or true, names
/// the fields and says what they cost. With no target, it watches the whole machine.
#[derive(Parser)]
#[command(name = "c2c-live", version, max_term_width = 100)]
#[command(after_help = "\
Examples:
  sudo c2c-live demo
  sudo c2c-live -p PID
  sudo c2c-live --duration 10 --stdio --fail-above 5 -- ./benchmark
  sudo c2c-live serve

Exit status: 0 fine, 1 error or nothing to judge, 2 usage, 3 --fail-above tripped.
A launched command's own failure is passed on.")]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Log what the profiler and its BPF programs do, to standard error
    #[arg(short, long, global = true)]
    verbose: bool,
    #[command(flatten)]
    target: live::TargetArgs,
    #[command(flatten)]
    options: live::LiveArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Profile a built-in workload with one false-sharing bug and one padded twin
    Demo(live::LiveArgs),
    /// Profile with the flags of `perf c2c record`, and save a snapshot
    Record(record::RecordArgs),
    /// Show a snapshot, a journal or a perf.data recording, with the flags of `perf c2c report`
    Report(report::ReportArgs),
    /// Show what was fixed, what is new and what got worse between two snapshots
    Diff(diff::DiffArgs),
    /// Sum the snapshots of many hosts or runs into one
    Merge(merge::MergeArgs),
    /// Profile now and then for Prometheus and pprof, by default the whole machine
    Serve(serve::ServeArgs),
    /// Write the man pages and shell completions below this directory
    #[command(hide = true)]
    Manuals { share: PathBuf },
    /// Try everything that profiling needs, and give the fix for what fails
    Doctor,
}

/// Runs the command that our arguments give, or the helper process that they name.
pub fn main() -> ExitCode {
    #[cfg(target_feature = "crt-static")]
    c2c_launch::use_local_accounts_only();
    let done = |()| ExitCode::SUCCESS;
    let result = match std::env::args_os().nth(1).as_ref().and_then(|first| first.to_str()) {
        Some(names::PARSE_ARGUMENT) => names::parse().map(done),
        Some(names::OPEN_ARGUMENT) => names::open().map(done),
        Some(names::FETCH_ARGUMENT) => names::fetch().map(done),
        Some(names::CHECK_ARGUMENT) => names::check().map(done),
        Some(spool::ARGUMENT) => spool::keep().map(done).map_err(Into::into),
        Some(demo::ARGUMENT) => demo::work().map(done),
        _ => run(parse()),
    };
    // There is nowhere left to report a failure to write to it.
    let mut stderr = queued::stderr();
    if let Err(error) = &result {
        let _ = writeln!(stderr, "c2c-live: {}", Text::from(format!("{error:#}")));
    }
    let _ = stderr.drain(Wait::Briefly);
    result.unwrap_or(ExitCode::FAILURE)
}

/// Parses our arguments as clap does, but refuses any flag other than -v before a subcommand, since
/// it would be ignored.
fn parse() -> Cli {
    let cli = Cli::try_parse().unwrap_or_else(|error| perf_flags::explain(error).exit());
    if cli.command.is_some() {
        let strict = Cli::command().args_conflicts_with_subcommands(true);
        strict.get_matches_from(std::env::args_os().filter(|word| !argv::is_verbose(word)));
    }
    cli
}

fn run(cli: Cli) -> Result<ExitCode> {
    start_logging(cli.verbose);
    match cli.command {
        None => cli.options.run(cli.target.target()),
        Some(Command::Demo(options)) => options.run_demo(),
        Some(Command::Record(options)) => options.run(),
        Some(Command::Report(options)) => options.run(),
        Some(Command::Diff(files)) => files.run(),
        Some(Command::Merge(files)) => files.run(),
        Some(Command::Serve(options)) => options.run(),
        Some(Command::Manuals { share }) => manuals::write(Cli::command(), &share)
            .map(|()| ExitCode::SUCCESS)
            .with_context(|| format!("cannot write below {}", share.display())),
        Some(Command::Doctor) => {
            let diagnosis = doctor::diagnose();
            delivery::print(|out| out.write_all(diagnosis.text.as_bytes()))?;
            Ok(ExitCode::from(u8::from(diagnosis.cannot_profile)))
        }
    }
}

fn start_logging(verbose: bool) {
    use log::LevelFilter::{Debug, Off, Warn};
    let mut builder = env_logger::Builder::new();
    // The names of all our crates start with this.
    builder.filter_module("c2c_", if verbose { Debug } else { Warn });
    builder.filter_level(if verbose { Warn } else { Off });
    builder.target(env_logger::Target::Pipe(Box::new(queued::stderr())));
    builder.format(|out, record| writeln!(out, "c2c-live: {}", record.args())).init();
}
