//! The samplers of the hardware source, if this run has one.

use std::path::Path;

use anyhow::{Result, bail};
use c2c_model::{SampleSource, Text};

use super::bpf::{Bpf, Program};
use super::hardware::{self, HardwareOptions};
use super::samplers::Sampler;
use super::{Options, SourceChoice};
use crate::machine::{isolation, pmu};

pub struct PmuSamplers {
    pub source: SampleSource,
    pub names: Vec<Text>,
    pub samplers: Vec<Sampler>,
    pub has_fixed_period: bool,
}

impl PmuSamplers {
    pub fn new(plan: hardware::Plan, bpf: &mut Bpf) -> Result<Self> {
        let names = plan.events.iter().map(|event| event.name.clone()).collect();
        let sampler = |event: hardware::HardwareEvent| {
            let program = bpf.program(Program::Hardware(event.op))?;
            Ok(Sampler::hardware(event, program))
        };
        Ok(Self {
            source: plan.source,
            names,
            has_fixed_period: plan.events.iter().any(|event| event.attr.freq() == 0),
            samplers: plan.events.into_iter().map(sampler).collect::<Result<_>>()?,
        })
    }
}

/// The outer error is one that the user's own flags have caused. The inner one is the machine's, and a
/// run that has the timer goes on without hardware samples.
pub fn plan(options: &Options) -> Result<Result<Option<hardware::Plan>>> {
    if options.sources == SourceChoice::Timer {
        return Ok(Ok(None));
    }
    let wanted = HardwareOptions {
        frequency: options.hardware_frequency(),
        has_fixed_period: !isolation::tickless().is_empty(),
        stacks: options.call_graph.is_some(),
        ..options.hardware.clone()
    };
    let pmus = pmu::discover(Path::new("/sys"));
    hardware::check_flags(&pmus, &wanted)?;
    match hardware::plan(&pmus, &wanted) {
        Ok(None) if options.sources == SourceChoice::Hardware => bail!(
            "this machine has no PMU that samples memory (Intel PEBS or AMD IBS), as is usual in a \
             VM. Use --source auto, which works with the timer and watchpoints."
        ),
        planned => Ok(planned),
    }
}
