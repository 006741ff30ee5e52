//! The sampling thread: it runs until told to stop, and feeds the live view on the way.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::time::{ClockId, clock_gettime};
use tokio::sync::watch;

use super::sampling::Sampling;
use crate::launch::Output;
use crate::model::Span;
use crate::model::Text;
use crate::names::Names;
use crate::report::assemble::{Run, assemble, assemble_now};
use crate::report::{Snapshot, file};
use crate::tui::{Live, Request, Update};

/// Names that are asked for at the end of a second are usually ready this much later.
const NAMING_TIME: Duration = Duration::from_millis(250);

pub struct Session {
    pub sampling: Sampling,
    pub names: Names,
    pub run: Run,
    pub duration: Option<Duration>,
    pub view: Option<View>,
}

pub struct View {
    updates: watch::Sender<Option<Update>>,
    save_to: PathBuf,
    span: Span,
    message: Option<Text>,
    /// Our own CPU time, and when it was read.
    cost: (Duration, Instant),
}

impl View {
    pub fn new(updates: watch::Sender<Option<Update>>, save_to: PathBuf) -> Self {
        Self {
            updates,
            save_to,
            span: Span::Recent,
            message: None,
            cost: (cpu_time(), Instant::now()),
        }
    }
}

impl Session {
    /// Ends with the duration, with the target, or when the sender of `requests` is dropped.
    pub fn sample(&mut self, requests: &mpsc::Receiver<Request>) -> Result<()> {
        let start = Instant::now();
        let mut show_again = None;
        while !self.sampling.capture.target_has_ended() {
            let left = self
                .duration
                .map_or(Duration::MAX, |duration| duration.saturating_sub(start.elapsed()));
            match requests.recv_timeout(self.sampling.pause().min(left)) {
                Ok(request) => {
                    self.answer(request);
                    self.show(start);
                }
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
                Err(mpsc::RecvTimeoutError::Timeout)
                    if Some(start.elapsed()) >= self.duration.or(Some(Duration::MAX)) =>
                {
                    break;
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {}
            }
            if self.sampling.step()? {
                self.show(start);
                show_again = (start.elapsed().as_secs() < 2).then(|| Instant::now() + NAMING_TIME);
            } else if show_again.take_if(|when| *when <= Instant::now()).is_some() {
                self.show(start);
            }
        }
        self.sampling.finish()
    }

    pub fn snapshot(&self) -> Snapshot {
        assemble(&self.sampling.profile, &self.describe(), &self.names)
    }

    fn describe(&self) -> Run {
        let capture = &self.sampling.capture;
        Run {
            sources: capture.sources(),
            events: capture.event_names(),
            notes: capture.notes(),
            throttles: capture.throttles(),
            ..self.run.clone()
        }
    }

    fn answer(&mut self, request: Request) {
        let saved = (request == Request::Save).then(|| self.save());
        let Some(view) = &mut self.view else { return };
        view.message =
            saved.map(|outcome| outcome.unwrap_or_else(|error| format!("{error:#}")).into());
        if let Request::Show(span) = request {
            view.span = span;
        }
    }

    fn save(&self) -> Result<String> {
        let Some(view) = &self.view else { return Ok(String::new()) };
        let snapshot = self.snapshot();
        Output::create(&view.save_to)?.commit(|out| file::write(&snapshot, out))?;
        Ok(format!("Saved the totals to {}", view.save_to.display()))
    }

    fn show(&mut self, start: Instant) {
        let Some(span) = self.view.as_ref().map(|view| view.span) else { return };
        let snapshot =
            Arc::new(assemble_now(&self.sampling.profile, span, &self.describe(), &self.names));
        let Some(view) = &mut self.view else { return };
        let (used, then) = std::mem::replace(&mut view.cost, (cpu_time(), Instant::now()));
        let live = Live {
            elapsed: start.elapsed(),
            own_cpu_percent: 100.0
                * view.cost.0.saturating_sub(used).div_duration_f64(then.elapsed()),
            own_memory_bytes: procfs::process::Process::myself()
                .and_then(|it| it.statm())
                .map_or(0, |it| it.resident * 4096),
        };
        view.updates.send_replace(Some(Update {
            snapshot,
            span,
            live: Some(live),
            message: view.message.take(),
        }));
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID).map(Duration::from).unwrap_or_default()
}
