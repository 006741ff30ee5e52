//! `c2c-live record`: a live run under the flags of `perf c2c record`, saved as a snapshot.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use c2c_capture::hardware::{self, HardwareOptions};
use c2c_capture::machine::pmu;
use c2c_capture::{self as capture, CallGraph, SourceChoice};
use c2c_model::{Cpu, Pid};
use c2c_report::Report;
use c2c_sampling::Target;
use c2c_views::Display;
use clap::{Args, FromArgMatches};

use super::argv::words_from_subcommand;
use super::delivery::{self, DeliveryArgs};

use super::journal::JournalArgs;
use super::live::{pids, seconds};
use super::sources::{FrequencyArg, SourceArgs, name_options};
use super::{files, input, perf_flags};
use crate::live;
use crate::save_key::DEFAULT_SNAPSHOT;

// The flags of `c2c-live record`.
#[derive(Args, Debug)]
#[command(args_override_self = true)]
pub struct RecordArgs {
    /// These processes, with their threads and descendants, present and future
    #[arg(short, long = "pid", value_name = "PID,..", value_parser = pids, group = "scope")]
    pids: Vec<std::vec::Vec<Pid>>,
    /// The whole machine; the default without a command
    #[arg(short, long = "all-cpus", group = "scope")]
    all: bool,
    /// This cgroup, and those below it
    #[arg(short = 'G', long, value_name = "PATH", group = "scope")]
    cgroup: Option<PathBuf>,
    /// Whatever runs on these CPUs, such as 0-3,8
    #[arg(short = 'C', long = "cpu", value_name = "LIST", value_parser = cpus)]
    cpus: Option<std::vec::Vec<Cpu>>,
    #[command(flatten)]
    frequency: FrequencyArg,
    /// Collect every sample's whole stack, by frame pointers
    #[arg(short = 'g')]
    stacks: bool,
    /// The same by fp, or by dwarf, which needs no frame pointers
    #[arg(long, value_name = "METHOD", value_parser = walk)]
    call_graph: Option<CallGraph>,
    /// Sample user code only
    #[arg(short = 'u', long, conflicts_with = "all_kernel")]
    all_user: bool,
    /// Sample kernel code only
    #[arg(short = 'k', long)]
    all_kernel: bool,
    /// Sample only loads that take at least this long [default: 30 on Intel, none on AMD]
    #[arg(short, long, value_name = "CYCLES")]
    ldlat: Option<u16>,
    /// ldlat-loads, ldlat-stores or mem-ldst; `list` shows this machine's
    #[arg(short, long = "event", value_name = "EVENT")]
    events: Vec<String>,
    /// Where the snapshot goes; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_SNAPSHOT)]
    output: PathBuf,
    #[command(flatten)]
    journal: JournalArgs,
    /// Stop after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<Duration>,
    #[command(flatten)]
    sources: SourceArgs,
    /// Keep source text out of the snapshot
    #[arg(long)]
    no_source: bool,
    /// Profile this command or, with another target, stop when it ends
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    words: Vec<OsString>,
}

impl RecordArgs {
    pub fn run(self) -> Result<ExitCode> {
        let args = self.with_passed_on_flags();
        let pmus = pmu::discover(Path::new("/sys"));
        if args.events.iter().any(|event| event == "list") {
            return list_events(hardware::event_names(&pmus));
        }
        let has_hardware = !pmus.is_empty() && args.sources.source != SourceChoice::Timer;
        if (args.ldlat.is_some() || !args.events.is_empty()) && !has_hardware {
            log::warn!("-e and --ldlat choose among hardware samples, and this run will have none");
        }
        let file = Some(args.output.clone()).filter(|path| path != "-");
        let inputs = files::of_command(&args.words);
        let flags = DeliveryArgs::snapshot(file.clone());
        let mut delivery = flags.prepare(Display::default(), &inputs, args.journal.path())?;
        let (target, timed_by) = args.target();
        let finished = live::run(live::Options {
            streams: delivery.streams(&target)?,
            target,
            timed_by,
            journal: args.journal.prepare()?,
            duration: args.duration,
            has_enough: None,
            names: name_options(&args.sources.debug_dir, None, args.no_source),
            capture: args.capture(),
            view: None,
        })?;
        let saved = file.filter(|_| delivery.file_for(&finished).is_some());
        let summary = saved.map(|path| summary(&finished.report, &path));
        let status = delivery.conclude(finished)?;
        summary.iter().for_each(|summary| log::warn!("{summary}"));
        Ok(status)
    }

    /// Parses the flags again if the words that follow them are no command. perf's manual puts the
    /// flags of `perf record` after `--`, as in `record -u -- -g -a sleep 5`, and `-p $(pidof
    /// NAME)` can give several ids.
    fn with_passed_on_flags(self) -> Self {
        let mut words: Vec<_> = words_from_subcommand().collect();
        let is_id = |word: &&OsString| word.to_str().is_some_and(|word| pids(word).is_ok());
        let ids = self.words.iter().take_while(is_id).filter(|_| !self.pids.is_empty()).count();
        if ids > 0 {
            let first = words.len().saturating_sub(self.words.len());
            (first..first + ids).rev().for_each(|at| words.insert(at, "-p".into()));
        } else if !self.words.first().is_some_and(|word| word.as_encoded_bytes().starts_with(b"-"))
        {
            return self;
        } else if let Some(divider) = words.iter().position(|word| word == "--") {
            words.remove(divider);
        }
        let verbose = clap::arg!(-v - -verbose).hide(true);
        let command = Self::augment_args(clap::Command::new("record").bin_name("c2c-live record"));
        let matches = command.arg(verbose).try_get_matches_from(words);
        let parsed = matches.and_then(|matches| Self::from_arg_matches(&matches));
        parsed.unwrap_or_else(|error| perf_flags::explain(error).exit())
    }

    /// Returns the target, and any command that only says how long to run.
    fn target(&self) -> (Target, Option<Vec<OsString>>) {
        let command = Some(self.words.clone()).filter(|words| !words.is_empty());
        match (&self.cgroup, command) {
            (Some(path), command) => (Target::Cgroup(path.clone()), command),
            (None, command) if !self.pids.is_empty() => {
                (Target::Processes(self.pids.concat()), command)
            }
            (None, Some(words)) if !self.all && self.cpus.is_none() => {
                (Target::Command { words, title: None }, None)
            }
            (None, command) => (Target::Machine, command),
        }
    }

    fn capture(self) -> capture::Options {
        capture::Options {
            frequency: self.frequency.hertz,
            cpus: self.cpus,
            call_graph: self.call_graph.or(self.stacks.then_some(CallGraph::FramePointers)),
            hardware: HardwareOptions {
                ldlat: self.ldlat,
                events: self.events,
                user_only: self.all_user,
                kernel_only: self.all_kernel,
                ..HardwareOptions::default()
            },
            ..self.sources.capture()
        }
    }
}

fn list_events(names: &[&str]) -> Result<ExitCode> {
    if names.is_empty() {
        log::warn!("this machine has no memory events; `record` uses the timer and watchpoints");
    }
    delivery::print(|out| names.iter().try_for_each(|name| writeln!(out, "{name}")))?;
    Ok(ExitCode::SUCCESS)
}

fn summary(report: &Report, path: &Path) -> String {
    let path = input::name(path);
    let (samples, findings) = (report.samples.total, report.findings.len());
    let blind = report.blind.as_ref().map(|why| format!(" {why}")).unwrap_or_default();
    format!(
        "saved {path} (samples: {samples}, findings: {findings}); `c2c-live report -i {path}` shows it.{blind}"
    )
}

fn cpus(list: &str) -> Result<Vec<Cpu>> {
    Cpu::parse_list(list).filter(|cpus| !cpus.is_empty()).context("give CPUs such as 0-3,8")
}

/// Parses a method of walking stacks. perf takes a size after it, which is ignored, since ours is
/// fixed.
fn walk(method: &str) -> Result<CallGraph> {
    match method.split(',').next() {
        Some("fp") => Ok(CallGraph::FramePointers),
        Some("dwarf") => Ok(CallGraph::Unwinding),
        _ => bail!("give fp or dwarf. For lbr, use `perf c2c record`, whose files `report` reads"),
    }
}
