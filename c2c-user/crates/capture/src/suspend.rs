//! Suspends a capture, and later resumes it as if it were new. Its programs stay loaded and keep
//! their recipes, which saves most of the cost of a start.

use anyhow::Result;
use c2c_model::{Inspector, Processes};

use crate::coverage::Coverage;
use crate::hotplug::OnlineCpus;
use crate::pages::Pages;
use crate::stacks::NoInspector;
use crate::tasks::Tasks;
use crate::{Capture, PerfSampler, TargetScope, Windows};

impl Capture {
    /// Closes every perf event, and drops the inspector.
    pub fn suspend(&mut self) {
        self.samplers().for_each(PerfSampler::close);
        self.windows.iter_mut().for_each(Windows::close);
        self.counts.stacks.inspector = Box::new(NoInspector);
        (self.tasks, self.coverage) = (Tasks::new(&self.options.scope), Coverage::new());
        self.pages = Pages::default();
        (self.covered, self.sampled) = Default::default();
    }

    /// Opens the events again. A cgroup is looked up anew, since a service that restarts gets a new
    /// one of the same name.
    pub fn resume(&mut self, inspector: Box<dyn Inspector>) -> Result<()> {
        self.counts.drain(&Processes::default())?;
        self.counts.start_afresh()?;
        self.counts.stacks.inspector = inspector;
        self.online = OnlineCpus::read()?;
        self.start()?;
        if self.options.scope == TargetScope::Processes { self.follow_running() } else { Ok(()) }
    }
}
