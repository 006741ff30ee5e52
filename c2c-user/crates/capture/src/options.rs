//! What to capture, and the BPF configuration that follows from it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use c2c_ebpf::layout::{BpfConfig, ScopeKind};
use c2c_model::{HARDWARE_HZ, TIMER_HZ};

use super::hardware::HardwareOptions;
use crate::machine::{btf, geometry, privileges, processor};

/// perf's rate, for a run that has nothing else to go on.
const HARDWARE_ALONE_HZ: u64 = 4000;
/// Any kernel keeps up with a timer at this rate.
const UNTROUBLED_HZ: u64 = 1000;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub scope: TargetScope,
    pub comm: Option<String>,
    pub sources: SourceChoice,
    pub no_watchpoints: bool,
    pub frequency: Option<u64>,
    /// Sample on these CPUs only.
    pub cpus: Option<Vec<c2c_model::Cpu>>,
    /// How every sample gets its whole stack. Without it, only the nearest callers are found.
    pub call_graph: Option<CallGraph>,
    /// Its modes hold for every source, and its frequency and stacks are set from the above.
    pub hardware: HardwareOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallGraph {
    FramePointers,
    /// From the unwind tables of the target's files.
    Unwinding,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum TargetScope {
    /// Those added through [`super::Capture::attach`] or [`super::Capture::launch`].
    #[default]
    Processes,
    Cgroup(PathBuf),
    Machine,
}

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
    /// Never above the kernel's limit, past which it throttles.
    pub(super) fn frequency(&self, default: u64) -> u64 {
        self.frequency.unwrap_or(default).min(highest_frequency()).max(1)
    }

    pub fn hardware_frequency(&self) -> u64 {
        self.frequency(if self.sources == SourceChoice::Hardware {
            HARDWARE_ALONE_HZ
        } else {
            HARDWARE_HZ
        })
    }

    pub fn timer_period(&self) -> Option<Duration> {
        (self.sources != SourceChoice::Hardware)
            .then(|| Duration::from_nanos(1_000_000_000 / self.frequency(TIMER_HZ)))
    }

    pub(super) fn config(&self) -> Result<BpfConfig> {
        let hertz = self.frequency(TIMER_HZ);
        let mut config = BpfConfig {
            pair_mask: 2 * geometry::read().line.bytes() - 1,
            counts_missed_ticks: (hertz > UNTROUBLED_HZ || 2 * hertz > highest_frequency()).into(),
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
            let name = comm.bytes().take(15).chain([0]);
            let bytes = bytemuck::bytes_of_mut(&mut config.comm).iter_mut();
            for ((byte, mask), wanted) in
                bytes.zip(bytemuck::bytes_of_mut(&mut config.comm_mask)).zip(name)
            {
                (*byte, *mask) = (wanted, 0xff);
            }
        }
        Ok(config)
    }
}

fn highest_frequency() -> u64 {
    privileges::kernel_setting("perf_event_max_sample_rate").unwrap_or(i64::MAX) as u64
}
