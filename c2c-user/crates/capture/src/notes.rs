//! Describes a capture's sources, and what it has had to do without, for the report.

use c2c_model::{Run, SampleSource, Text, UNCHECKED_ON_ARM};

use crate::machine::privileges;
use crate::{Capture, TargetScope};

impl Capture {
    /// Adds the capture's sources, and notes on all that limits them, to a run's description.
    pub fn amend(&self, run: &mut Run) {
        let timer = self.timer.as_ref().map(|_| SampleSource::Timer);
        let watchpoints = self.windows.as_ref().map(|_| SampleSource::Watchpoint);
        let hardware = self.hardware.first().map(|sampler| sampler.event.source);
        run.sources = [timer, watchpoints, hardware].into_iter().flatten().collect();
        run.events = self.hardware.iter().map(|sampler| sampler.event.name.clone()).collect();
        run.notes.extend(self.notes().map(Text::from));
        run.throttles = self.hardware.iter().map(|it| it.most_throttles).max().unwrap_or(0);
        run.throttled = self.counts.throttled;
        let hidden = self.tasks.gaps.may_hide_sharing.then(|| {
            "A process mapped shared memory too fast to follow, so its sharing with the others may \
             have gone unseen. Profile it alone, or after it has made its mappings."
                .into()
        });
        run.blind = run.blind.take().or(hidden);
    }

    fn notes(&self) -> impl Iterator<Item = String> {
        let frequency = self.options.hardware_frequency();
        let at_limit =
            format!("The rate is {frequency} Hz, the limit in kernel.perf_event_max_sample_rate.");
        let notes = [
            (
                self.tasks.gaps.overflowed,
                "Processes or their code changed faster than could be followed, so short-lived ones \
                 may be unnamed, or named after what was mapped before.",
            ),
            (
                self.tasks.gaps.flooded,
                "Data was mapped faster than the profiler's CPU budget lets it follow, so for a time \
                 it only read /proc now and then. Short-lived mappings may be unnamed.",
            ),
            (
                self.options.scope != TargetScope::Processes
                    && privileges::pid_namespace().is_some(),
                "This is a pid namespace, as in a container, so only its own processes are counted. \
                 To see the others, share the host's: --pid=host, or hostPID.",
            ),
            (
                self.coverage.left_out_isolated && self.options.cpus.is_none(),
                "Isolated CPUs were left alone, and what ran there is not counted. To sample them, \
                 name a process with -p, or the CPUs with `record -C`.",
            ),
            (
                self.hardware.iter().any(|sampler| sampler.event.attr.freq() == 0),
                "The hardware events have a fixed period, since a frequency would restart the tick \
                 on every nohz_full CPU. They may give fewer samples than -F asks for.",
            ),
            (
                self.counts.readmitted,
                "More lines qualified for hardware counts than fit, so lines had to qualify again and \
                 may lack a few samples. A shorter run or a narrower target keeps counts exact.",
            ),
            (self.options.frequency.is_some_and(|wanted| wanted > frequency), &at_limit),
            (cfg!(target_arch = "aarch64"), UNCHECKED_ON_ARM),
        ];
        let holding = notes.map(|(holds, note)| holds.then(|| note.to_owned()));
        let unwatched = self.watchpoints.as_ref().err().filter(|_| self.timer.is_some());
        let failures = [self.hardware_failure.clone(), unwatched.map(ToString::to_string)];
        failures.into_iter().chain(holding).flatten()
    }
}
