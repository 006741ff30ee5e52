//! The flags of a live run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use c2c_capture::{self as capture, SourceChoice};
use c2c_demo as demo;
use c2c_model::Pid;
use c2c_sampling::Target;
use clap::Args;

use super::delivery::DeliveryArgs;
use super::display::DisplayArgs;
use super::files;
use super::journal::JournalArgs;
use super::sources::{FrequencyArg, SourceArgs, name_options};
use crate::live;

/// How long the demo runs when nobody is there to quit it.
const DEMO_DURATION: Duration = Duration::from_secs(2);

// The flags that choose what to profile.
#[derive(Args, Debug)]
#[group(multiple = false)]
#[command(next_help_heading = "Target")]
pub struct TargetArgs {
    /// These processes, with their threads and descendants, present and future
    #[arg(short, long = "pid", value_name = "PID,..", num_args = 1.., value_parser = pids)]
    pids: Vec<std::vec::Vec<Pid>>,
    /// The whole machine
    #[arg(short, long = "all-cpus")]
    all: bool,
    /// This cgroup, and those below it
    #[arg(long, value_name = "PATH")]
    cgroup: Option<PathBuf>,
    /// Run this command. Under sudo it runs as the user who called sudo
    #[arg(last = true, value_name = "COMMAND")]
    words: Vec<OsString>,
}

impl TargetArgs {
    pub fn target(self) -> Target {
        match self.cgroup {
            Some(path) => Target::Cgroup(path),
            None if !self.pids.is_empty() => Target::Processes(self.pids.concat()),
            None if !self.words.is_empty() => Target::Command { words: self.words, title: None },
            None => Target::Machine,
        }
    }
}

// The other flags of a live run, which the demo takes too.
#[derive(Args, Debug)]
#[command(next_help_heading = "Sampling")]
pub struct LiveArgs {
    /// Only the processes, or threads, of this name
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    comm: Option<String>,
    /// Stop after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<Duration>,
    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    frequency: FrequencyArg,
    #[command(flatten)]
    delivery: DeliveryArgs,
    #[command(flatten, next_help_heading = "Output")]
    journal: JournalArgs,
    #[command(flatten)]
    display: DisplayArgs,
}

impl LiveArgs {
    pub fn run(self, target: Target) -> Result<ExitCode> {
        ensure!(
            !(self.delivery.gates() && matches!(self.sources.source, SourceChoice::Hardware)),
            "--fail-above judges a share of CPU time, which only the timer measures. Leave out \
             --source hardware."
        );
        let inputs = files::of_command(target.words());
        let mut delivery =
            self.delivery.prepare(self.display.display(), &inputs, self.journal.path())?;
        let (journal, streams) = (self.journal.prepare()?, delivery.streams(&target)?);
        let DisplayArgs { vmlinux, no_source, .. } = self.display.clone();
        let names = name_options(&self.sources.debug_dir, vmlinux, no_source);
        let finished = live::run(live::Options {
            target,
            timed_by: None,
            capture: capture::Options {
                comm: self.comm,
                frequency: self.frequency.hertz,
                call_graph: self.display.walk(),
                ..self.sources.capture()
            },
            names,
            duration: self.duration,
            has_enough: None,
            streams,
            view: delivery.view(),
            journal,
        })?;
        delivery.conclude(finished)
    }

    pub fn run_demo(mut self) -> Result<ExitCode> {
        if !self.delivery.shows_view(self.display.display().stats_only) {
            self.duration.get_or_insert(DEMO_DURATION);
        }
        self.run(Target::Command { words: demo::command(), title: Some("the built-in demo") })
    }
}

/// Parses process ids with commas between them, as perf takes them, or with spaces, as `pidof`
/// prints them.
pub fn pids(text: &str) -> Result<Vec<Pid>> {
    let ids = text.split(',').flat_map(str::split_whitespace).map(|id| id.parse().ok().map(Pid));
    let ids = ids.collect::<Option<Vec<_>>>().filter(|ids| !ids.is_empty());
    ids.context("give process ids, such as 1234 or \"$(pidof NAME)\" of a program that is running")
}

pub fn seconds(text: &str) -> Result<Duration> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = duration.unwrap_or_default();
    ensure!(!duration.is_zero(), "give a positive number of seconds, such as 10 or 0.5");
    Ok(duration)
}
