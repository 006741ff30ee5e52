//! `c2c-live doctor`: tries what profiling needs, on the demo workload.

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
use c2c_sampling::Target;

use crate::live;

/// A trial ends as soon as it has its evidence. On a busy machine or host, the demo's two threads
/// may wait for seconds before they run at the same time.
const LONGEST_TRIAL: Duration = Duration::from_secs(8);
const WIDTH: usize = 100;

/// Whether profiling can do without what a check tries.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Required,
    Optional,
}

/// The results of the checks, as text, and whether any required one failed.
#[derive(Default)]
pub struct Diagnosis {
    pub text: String,
    pub cannot_profile: bool,
}

pub fn diagnose() -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    let mut check = |name, need, result| diagnosis.add(name, need, result);
    let may_load = privileges::check_capabilities().map(|()| "may load BPF programs");
    let has_btf = btf::kernel_offsets(btf::PATH.as_ref()).map(|_| "has every field that is needed");
    let is_allowed = privileges::check_lockdown().map(|()| "does not forbid sampling");
    let ready = [("privileges", may_load), ("BTF", has_btf), ("lockdown", is_allowed)]
        .map(|(name, result)| check(name, Need::Required, result.map(String::from)));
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
    // The trial has the default sources, so whatever would stop a user's run stops it too.
    match trial(SourceChoice::default(), has_answer) {
        Ok(report) => {
            let works = format!("Linux {} runs the BPF programs", release.trim());
            check("kernel", Need::Required, Ok(works));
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
    /// Adds the result of one check, and returns whether it passed.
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
        self.text += &(textwrap::fill(&words, options) + "\n");
        passed
    }
}

/// Profiles the demo until its report has enough, or the time is up.
fn trial(sources: SourceChoice, has_enough: fn(&Report) -> bool) -> Result<Report> {
    let options = live::Options {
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
    let finished = live::run(options)?;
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
