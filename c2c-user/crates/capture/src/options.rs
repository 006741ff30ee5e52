//! The options of a capture, and the BPF settings and hardware events that follow from them.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use c2c_ebpf::layout::{BpfConfig, ScopeKind};
use c2c_model::{HARDWARE_HZ, TIMER_HZ};

use crate::event::EventSpec;
use crate::hardware::{self, HardwareOptions};
use crate::machine::{btf, geometry, isolation, pmu, privileges, processor};

/// A run with only hardware samples takes them at perf's default rate.
const HARDWARE_ALONE_HZ: u64 = 4000;
/// Any kernel keeps up with a timer at this rate.
const SAFE_HZ: u64 = 1000;

/// Says what to capture, from which sources, and how often.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub scope: TargetScope,
    /// The name that a process or thread must have to be counted.
    pub comm: Option<String>,
    pub sources: SourceChoice,
    pub no_watchpoints: bool,
    /// The samples a second on each CPU, in place of each source's default.
    pub frequency: Option<u64>,
    /// The only CPUs to sample on.
    pub cpus: Option<Vec<c2c_model::Cpu>>,
    /// How every sample gets its whole stack. If it is `None`, only the nearest callers are found.
    pub call_graph: Option<CallGraph>,
    /// Its `user_only` and `kernel_only` hold for every source. Its frequency and stacks are
    /// replaced by the settings above.
    pub hardware: HardwareOptions,
}

/// A way to find all the callers of a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallGraph {
    /// The kernel follows the frame pointers.
    FramePointers,
    /// The stack is copied, and unwound with the tables in the target's files.
    Unwinding,
}

/// Says which processes make up the target.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum TargetScope {
    /// Those that are added through [`super::Capture::attach`] or [`super::Capture::launch`].
    #[default]
    Processes,
    Cgroup(PathBuf),
    Machine,
}

/// The sources that the user has chosen with `--source`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum SourceChoice {
    /// The timer and watchpoints, and hardware samples where they exist
    #[default]
    Auto,
    /// Intel PEBS or AMD IBS alone
    Hardware,
    /// The timer and watchpoints
    Timer,
}

impl Options {
    /// Returns the wanted rate, capped at the kernel's limit, past which it would throttle.
    pub(super) fn frequency(&self, default: u64) -> u64 {
        self.frequency.unwrap_or(default).min(highest_frequency()).max(1)
    }

    pub fn hardware_frequency(&self) -> u64 {
        let is_alone = self.sources == SourceChoice::Hardware;
        self.frequency(if is_alone { HARDWARE_ALONE_HZ } else { HARDWARE_HZ })
    }

    /// Returns the timer's period at full pace, or `None` if the run has no timer.
    pub fn timer_period(&self) -> Option<Duration> {
        (self.sources != SourceChoice::Hardware)
            .then(|| Duration::from_nanos(1_000_000_000 / self.frequency(TIMER_HZ)))
    }

    /// Returns the hardware events to open. The outer error is caused by the user's flags. The
    /// inner one is caused by the machine, and a run that has the timer goes on despite it.
    pub(super) fn hardware_events(&self) -> Result<Result<Vec<EventSpec>>> {
        if self.sources == SourceChoice::Timer {
            return Ok(Ok(Vec::new()));
        }
        let wanted = HardwareOptions {
            frequency: self.hardware_frequency(),
            has_fixed_period: !isolation::tickless().is_empty(),
            stacks: self.call_graph.is_some(),
            ..self.hardware.clone()
        };
        let pmus = pmu::discover("/sys".as_ref());
        hardware::check_flags(&pmus, &wanted)?;
        if pmus.is_empty() && self.sources == SourceChoice::Hardware {
            bail!(
                "this machine has no PMU that samples memory (Intel PEBS or AMD IBS), as is usual in a \
                 VM. Use --source auto, which works with the timer and watchpoints."
            );
        }
        Ok(hardware::plan(&pmus, &wanted))
    }

    pub(super) fn config(&self) -> Result<BpfConfig> {
        let hertz = self.frequency(TIMER_HZ);
        let mut config = BpfConfig {
            pair_mask: 2 * geometry::read().line.bytes() - 1,
            counts_missed_ticks: (hertz > SAFE_HZ || 2 * hertz > highest_frequency()).into(),
            scope: match self.scope {
                TargetScope::Processes => ScopeKind::PROCESSES,
                TargetScope::Cgroup(_) => ScopeKind::CGROUP,
                TargetScope::Machine => ScopeKind::MACHINE,
            },
            own_pid: std::process::id(),
            pid_namespace: privileges::pid_namespace().unwrap_or(0),
            skip_user: self.hardware.kernel_only.into(),
            skip_kernel: self.hardware.user_only.into(),
            deep_stacks: (self.call_graph == Some(CallGraph::Unwinding)).into(),
            kernel: btf::kernel_offsets(btf::PATH.as_ref())?,
            arch: processor::describe(),
            ..BpfConfig::default()
        };
        if let Some(comm) = &self.comm {
            // The kernel keeps 15 bytes of a name, and a zero after them.
            let name = Vec::from_iter(comm.bytes().take(15).chain([0]));
            bytemuck::bytes_of_mut(&mut config.comm)[..name.len()].copy_from_slice(&name);
            bytemuck::bytes_of_mut(&mut config.comm_mask)[..name.len()].fill(0xff);
        }
        Ok(config)
    }
}

fn highest_frequency() -> u64 {
    privileges::kernel_setting("perf_event_max_sample_rate").unwrap_or(i64::MAX) as u64
}
