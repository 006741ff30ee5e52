//! The thread that samples. It runs until it is told to stop, and on the way it feeds the journal
//! and the live view.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use c2c_analysis::Detail;
use c2c_model::{Effort, NameTable, Observation, ViewPeriod};
use c2c_names::Patience;
use c2c_report::Report;
use c2c_sampling::{LiveProfiler, own_cpu_time};
use c2c_views::tui::Request;

use super::feed::ViewFeed;
use super::journal::{EndedJournal, Journal};

/// A profiler, with its journal and the conditions that end its run.
pub struct SamplingLoop {
    pub profiler: LiveProfiler,
    pub journal: Option<Journal>,
    pub duration: Option<Duration>,
    pub has_enough: Option<fn(&Report) -> bool>,
}

impl SamplingLoop {
    /// Samples until the duration or the target ends, or the sender of `requests` is dropped.
    pub fn sample(
        &mut self,
        requests: &Receiver<Request>,
        mut feed: Option<ViewFeed>,
    ) -> Result<()> {
        let (start, duration) = (Instant::now(), self.duration.unwrap_or(Duration::MAX));
        let left = || duration.saturating_sub(start.elapsed());
        while !self.profiler.capture.target_has_ended() {
            let request = match requests.recv_timeout(self.profiler.pause().min(left())) {
                Err(RecvTimeoutError::Disconnected) => break,
                _ if left().is_zero() => break,
                received => received.ok(),
            };
            let second_ended = self.profiler.step(&mut observer(&mut self.journal))?;
            if let Some(journal) = self.journal.as_mut().filter(|_| second_ended) {
                journal.describe(&self.profiler.describe());
            }
            if let Some(feed) = &mut feed {
                self.update_view(feed, request, second_ended);
            }
            let has_enough = self.has_enough.filter(|_| second_ended);
            if has_enough.is_some_and(|it| it(&self.report(Patience::Answers))) {
                break;
            }
        }
        let finished = self.profiler.finish(&mut observer(&mut self.journal));
        // A save must not come after the final report, which may go to the same file.
        feed.as_mut().and_then(ViewFeed::finish_saving);
        finished
    }

    /// Returns the report on a finished run, and ends its journal.
    pub fn conclude(mut self) -> (Report, Option<EndedJournal>) {
        let (run, mut names) = (self.profiler.describe(), NameTable::default());
        self.journal.iter_mut().for_each(|journal| journal.describe(&run));
        // Names can take long, and need no event.
        self.profiler.capture.suspend();
        let report = self.profiler.report(&run, Patience::Downloads, &mut names);
        (report, self.journal.map(|journal| journal.end(names)))
    }

    fn report(&self, patience: Patience) -> Report {
        self.profiler.report(&self.profiler.describe(), patience, &mut NameTable::default())
    }

    /// Returns a report for the live view. It waits for nothing, so it may lack some names.
    fn live_report(&self, period: ViewPeriod) -> Report {
        let (profile, run) = (self.profiler.profile(), self.profiler.describe());
        let recent = (period == ViewPeriod::Recent).then(|| profile.recent());
        let tally = recent.as_ref().unwrap_or(profile.totals());
        let look_up = &self.profiler.names.look_up(Patience::Nothing);
        c2c_findings::report(profile, tally, &run, Detail::Live, &mut NameTable::default(), look_up)
    }

    /// Answers the view's request, and sends it a report if one is due. It never waits for a name:
    /// the view is shown without it, and again once it is in.
    fn update_view(&self, feed: &mut ViewFeed, request: Option<Request>, second_ended: bool) {
        match request {
            Some(Request::Show(span)) => feed.span = span,
            Some(Request::Save) => {
                // This sets the naming going, so that the save need not wait long for it.
                self.report(Patience::Nothing);
                feed.wants_save = true;
            }
            None => {}
        }
        let named = self.profiler.names.is_idle();
        if named && feed.is_ready_to_save() {
            feed.save(self.report(Patience::Answers));
        }
        let is_due = second_ended || named && feed.lacks_names;
        let is_affordable = self.profiler.effort == Effort::Full || feed.is_frozen();
        if is_due && is_affordable || feed.has_saved() || request.is_some() {
            let (report, names) = (self.live_report(feed.span), &self.profiler.names);
            feed.show(report, own_cpu_time() + names.cpu_time(), names.download_progress());
            // This is done only at first, since a busy program has a few new names every second.
            feed.lacks_names = second_ended && feed.is_new() && !self.profiler.names.is_idle();
        }
    }
}

/// Returns a function that writes each observation to the journal, if there is one.
fn observer(journal: &mut Option<Journal>) -> impl FnMut(&Observation) {
    |observation| journal.iter_mut().for_each(|it| it.observe(observation))
}
