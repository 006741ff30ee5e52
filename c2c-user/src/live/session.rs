//! The sampling thread: it runs until told to stop, and feeds the live view on the way.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use c2c_model::Effort;
use c2c_names::Patience;
use c2c_report::Report;
use c2c_views::tui::Request;

use super::feed::Feed;
use super::sampling::Sampling;
use crate::footprint::own_cpu_time;

pub struct Session {
    pub sampling: Sampling,
    pub duration: Option<Duration>,
    pub has_enough: Option<fn(&Report) -> bool>,
}

impl Session {
    /// Ends with the duration, with the target, or when the sender of `requests` is dropped.
    pub fn sample(&mut self, requests: &Receiver<Request>, mut feed: Option<Feed>) -> Result<()> {
        let (start, duration) = (Instant::now(), self.duration.unwrap_or(Duration::MAX));
        let left = || duration.saturating_sub(start.elapsed());
        while !self.sampling.capture.target_has_ended() {
            let request = match requests.recv_timeout(self.sampling.pause().min(left())) {
                Err(RecvTimeoutError::Disconnected) => break,
                _ if left().is_zero() => break,
                received => received.ok(),
            };
            let second_ended = self.sampling.step(&mut |_| ())?;
            if let Some(feed) = &mut feed {
                self.serve(feed, request, second_ended);
            }
            if second_ended
                && self.has_enough.is_some_and(|enough| enough(&self.report(Patience::Answers)))
            {
                break;
            }
        }
        let finished = self.sampling.finish(&mut |_| ());
        // It must not come after the final report, which may go to the same file.
        feed.as_mut().and_then(Feed::finish_saving);
        finished
    }

    fn report(&self, patience: Patience) -> Report {
        self.sampling.report_on(&self.sampling.describe(), patience).0
    }

    /// Never waits for a name: the view is shown without it, and again once it is in.
    fn serve(&self, feed: &mut Feed, request: Option<Request>, second_ended: bool) {
        match request {
            Some(Request::Show(span)) => feed.span = span,
            Some(Request::Save) => {
                // This sets the naming going, so that the save need not wait long for it.
                self.report(Patience::Nothing);
                feed.wants_save = true;
            }
            None => {}
        }
        let named = self.sampling.names.is_idle();
        if named && feed.is_ready_to_save() {
            feed.save(self.report(Patience::Answers));
        }
        let is_due = second_ended || named && feed.lacks_names;
        let is_affordable = self.sampling.effort == Effort::Full || feed.is_frozen();
        if is_due && is_affordable || feed.has_saved() || request.is_some() {
            let (report, names) = (self.sampling.view(feed.span), &self.sampling.names);
            feed.show(report, own_cpu_time() + names.cpu_time(), names.download_progress());
            // Only at first: a busy program has a few new names every second.
            feed.lacks_names = second_ended && feed.is_new() && !self.sampling.names.is_idle();
        }
    }
}
