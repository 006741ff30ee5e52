//! A capture that has no event open for a while, and then starts again as if it were new. Its
//! programs stay loaded and keep their recipes, which is most of the cost of a start.

use anyhow::Result;
use c2c_model::{Inspector, Processes};

use crate::coverage::Coverage;
use crate::hotplug::Online;
use crate::pages::Pages;
use crate::stacks::NoInspector;
use crate::tasks::Tasks;
use crate::{Capture, Sampler, TargetScope, Windows};

impl Capture {
    /// Closes every perf event, and drops the inspector.
    pub fn suspend(&mut self) {
        self.samplers().for_each(Sampler::close);
        self.windows.iter_mut().for_each(Windows::close);
        self.counts.stacks.inspector = Box::new(NoInspector);
        (self.tasks, self.coverage) = (Tasks::new(&self.options.scope), Coverage::new());
        self.pages = Pages::new(self.geometry.page_bytes);
        (self.covered, self.sampled) = Default::default();
    }

    /// A cgroup is looked up again, since a service that restarts gets a new one of the same name.
    pub fn resume(&mut self, inspector: Box<dyn Inspector>) -> Result<()> {
        self.counts.drain(&Processes::default())?;
        self.counts.start_afresh()?;
        self.counts.stacks.inspector = inspector;
        self.online = Online::read()?;
        self.start()?;
        if self.options.scope == TargetScope::Processes { self.follow_running() } else { Ok(()) }
    }
}
