//! The sampling thread's end of the live view.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use c2c_model::{Text, ViewPeriod};
use c2c_report::Report;
use c2c_sampling::{own_cpu_time, own_memory_bytes};
use c2c_views::tui::{Live, Update};
use tokio::sync::watch;

use crate::save_key::SaveKey;

/// Sends reports to the live view, and saves snapshots when the user asks.
pub struct ViewFeed {
    pub span: ViewPeriod,
    pub wants_save: bool,
    /// Whether the view was last shown before its names were in.
    pub lacks_names: bool,
    updates: watch::Sender<Option<Update>>,
    save_key: Arc<Mutex<SaveKey>>,
    /// A slow disk must not hold up the sampling, so another thread saves. It returns what to tell
    /// the user.
    saving: Option<io::Result<JoinHandle<Text>>>,
    start: Instant,
    /// Our own CPU time, and when it was read.
    used: (Duration, Instant),
    own_cpu_percent: f64,
}

impl ViewFeed {
    pub fn new(updates: watch::Sender<Option<Update>>, save_key: SaveKey) -> Self {
        let start = Instant::now();
        Self {
            span: ViewPeriod::Recent,
            wants_save: false,
            lacks_names: false,
            updates,
            save_key: Arc::new(Mutex::new(save_key)),
            saving: None,
            start,
            used: (own_cpu_time(), start),
            own_cpu_percent: 0.0,
        }
    }

    /// Returns whether the run is still in its first seconds.
    pub fn is_new(&self) -> bool {
        self.start.elapsed() < Duration::from_secs(3)
    }

    /// Returns whether the view has gone without an update for longer than even a lack of CPU time
    /// excuses.
    pub fn is_frozen(&self) -> bool {
        self.used.1.elapsed() > Duration::from_secs(10)
    }

    pub fn is_ready_to_save(&self) -> bool {
        self.wants_save && self.saving.is_none()
    }

    pub fn save(&mut self, report: Report) {
        let save_key = Arc::clone(&self.save_key);
        let save =
            move || match save_key.lock().unwrap_or_else(PoisonError::into_inner).save(&report) {
                Ok(path) => format!("Saved the totals to {}", path.display()).into(),
                Err(error) => format!("{error:#}").into(),
            };
        let thread = std::thread::Builder::new().name("save".into());
        (self.saving, self.wants_save) = (Some(thread.spawn(save)), false);
    }

    /// Returns whether a save has ended that the user has not been told of.
    pub fn has_saved(&self) -> bool {
        self.saving.as_ref().is_some_and(|it| it.as_ref().map_or(true, JoinHandle::is_finished))
    }

    /// Waits for a save that is under way, and says how it went.
    pub fn finish_saving(&mut self) -> Option<Text> {
        match self.saving.take()? {
            Ok(thread) => thread.join().ok(),
            Err(error) => Some(format!("cannot save: {error}. See `ulimit -u`.").into()),
        }
    }

    /// Sends a report to the view. `cpu_time` is all that the profiler and its child have taken.
    pub fn show(&mut self, report: Report, cpu_time: Duration, download: Option<Text>) {
        let (used, elapsed) = (self.used.0, self.used.1.elapsed());
        // Over a shorter time, this one update would dominate.
        if elapsed > Duration::from_millis(750) {
            self.used = (cpu_time, Instant::now());
            self.own_cpu_percent =
                100.0 * self.used.0.saturating_sub(used).div_duration_f64(elapsed);
        }
        let live = Live {
            elapsed: self.start.elapsed(),
            own_cpu_percent: self.own_cpu_percent,
            own_memory_bytes: own_memory_bytes(),
        };
        let waiting = self.wants_save.then(|| "Saving, once the names are in".into());
        let saved = self.has_saved().then(|| self.finish_saving()).flatten();
        let message = saved.or(waiting).or(download);
        let update =
            Update { report: Arc::new(report), span: self.span, live: Some(live), message };
        self.updates.send_replace(Some(update));
    }
}
