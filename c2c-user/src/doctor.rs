//! `c2c-live doctor`: tries what profiling needs, on the demo workload.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use c2c_capture::machine::{btf, pmu, privileges};
use c2c_capture::{self as capture, SourceChoice};
use c2c_demo as demo;
use c2c_launch::Streams;
use c2c_model::{SampleSource, Text, UNCHECKED_ON_ARM};
use c2c_names as names;
use c2c_report::Report;

use crate::live::{self, Target};

/// A trial ends as soon as it has its evidence. On a busy machine or host, the demo's two threads
/// may wait for seconds before they run at the same time.
const LONGEST_TRIAL: Duration = Duration::from_secs(8);
const WIDTH: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Required,
    Optional,
}

#[derive(Default)]
pub struct Diagnosis {
    pub text: String,
    pub cannot_profile: bool,
}

pub fn diagnose() -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    let mut check = |name, need, result| diagnosis.add(name, need, result);
    let fine = |what: &str| what.to_owned();
    let ready = [
        check(
            "privileges",
            Need::Required,
            privileges::check_capabilities().map(|()| fine("may load BPF programs")),
        ),
        check(
            "BTF",
            Need::Required,
            btf::kernel_offsets(btf::PATH.as_ref()).map(|_| fine("has every field that is needed")),
        ),
        check(
            "lockdown",
            Need::Required,
            privileges::check_lockdown().map(|()| fine("does not forbid sampling")),
        ),
    ];
    if ready.contains(&false) {
        diagnosis.text +=
            "The kernel, the timer, watchpoints and the PMU can be tried once that is fixed.\n";
        return diagnosis;
    }

    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let has_answer = |report: &Report| match report.sources.contains(&SampleSource::Watchpoint) {
        true => watchpoints(report).is_ok(),
        false => timer(report).is_ok(),
    };
    // With the default sources, so that whatever would stop a user's run stops this one.
    match trial(SourceChoice::default(), has_answer) {
        Ok(report) => {
            check(
                "kernel",
                Need::Required,
                Ok(format!("Linux {} runs the BPF programs", release.trim())),
            );
            check("timer", Need::Required, timer(&report));
            check("watchpoints", Need::Optional, watchpoints(&report));
        }
        Err(error) => drop(check("kernel", Need::Required, Err(error))),
    }
    check("PMU", Need::Optional, hardware());
    if privileges::pid_namespace().is_some() {
        diagnosis.text +=
            "This is a pid namespace, as in a container: only its own processes can be seen.\n";
    }
    if cfg!(target_arch = "aarch64") {
        diagnosis.text += &(textwrap::fill(UNCHECKED_ON_ARM, WIDTH) + "\n");
    }
    if !diagnosis.cannot_profile {
        diagnosis.text += "Ready to profile.\n";
    }
    diagnosis
}

impl Diagnosis {
    fn add(&mut self, name: &str, need: Need, result: Result<String>) -> bool {
        let passed = result.is_ok();
        self.cannot_profile |= !passed && need == Need::Required;
        let (mark, words) = match (result, need) {
            (Ok(words), _) => ("ok", words),
            (Err(error), Need::Required) => ("FAILED", format!("{error:#}")),
            (Err(error), Need::Optional) => ("missing", format!("{error:#}")),
        };
        let (label, indent) = (format!("{name:<13}{mark:<9}"), " ".repeat(22));
        let options =
            textwrap::Options::new(WIDTH).initial_indent(&label).subsequent_indent(&indent);
        // Writing to a string cannot fail.
        let _ = writeln!(self.text, "{}", textwrap::fill(&words, options));
        passed
    }
}

fn trial(sources: SourceChoice, has_enough: fn(&Report) -> bool) -> Result<Report> {
    let config = live::Config {
        timed_by: None,
        target: Target::Command { words: demo::command(), title: None },
        capture: capture::Options { sources, ..capture::Options::default() },
        names: names::Options::default(),
        duration: Some(LONGEST_TRIAL),
        has_enough: Some(has_enough),
        streams: Streams::Inherited,
        view: None,
        journal: None,
    };
    let finished = live::run(config)?;
    finished.outcome.map(|()| finished.report)
}

fn timer(report: &Report) -> Result<String> {
    let samples = report.samples;
    ensure!(
        samples.on_lines > 0,
        "{} samples of a busy workload gave no data address. The kernel needs \
         CONFIG_HIGH_RES_TIMERS=y, and the workload some idle CPU time on a CPU that is not \
         emulated.",
        samples.total
    );
    Ok(format!("{} samples, {} of them with a data address", samples.total, samples.on_lines))
}

fn watchpoints(report: &Report) -> Result<String> {
    let confirmed: u64 =
        report.findings.iter().map(|finding| finding.evidence.confirmed_windows).sum();
    if confirmed > 0 {
        return Ok(format!("{confirmed} windows confirmed the demo's contention"));
    }
    let is_about_them = |note: &&Text| note.to_lowercase().contains("watchpoint");
    let has_them = report.sources.contains(&SampleSource::Watchpoint);
    match report.notes.iter().find(is_about_them).filter(|_| !has_them) {
        Some(trouble) => bail!("{trouble}"),
        None => bail!(
            "no window saw two CPUs on the demo's line. Try again with two idle CPUs; if it stays \
             so, the hypervisor hides the debug registers, and only hardware samples can confirm a line."
        ),
    }
}

fn hardware() -> Result<String> {
    ensure!(
        cfg!(target_arch = "x86_64"),
        "c2c-live does not sample Arm's SPE, and verdicts do not need it. For latencies, record with \
         perf on a bare-metal machine, and open the file with `c2c-live report -i`."
    );
    ensure!(
        !pmu::discover(Path::new("/sys")).is_empty(),
        "no PEBS or IBS, as is usual in a VM. Verdicts do not need it; HITM counts and latencies \
         need a bare-metal machine."
    );
    let report = trial(SourceChoice::Hardware, |report| report.blind.is_none())?;
    if let Some(why) = report.blind {
        bail!("{why}");
    }
    let hitm = report.hardware.map_or(0, |counters| counters.hitm());
    Ok(format!("{} samples, {hitm} of them HITMs", report.samples.total))
}
