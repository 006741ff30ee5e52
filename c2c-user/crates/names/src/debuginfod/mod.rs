//! Downloads debug files from debuginfod servers. Each download runs in a process of its own, as
//! the user who called sudo. Only the final report waits for one.

mod fetch;
pub mod settings;
mod transport;

use std::collections::{HashSet, VecDeque};
use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use c2c_model::{BuildId, Text};
use c2c_names_wire::{Artifact, MissingFile, receive, send};
use fetch::FetchStatus;
use indicatif::HumanBytes;
use settings::Debuginfod;
use transport::Failure;

use crate::helper::{FETCH_ARGUMENT, HelperProcess};
use crate::sync::lock;

pub use fetch::{check, fetch};

const MAX_DOWNLOADS: usize = 256;
const MAX_NOTES: usize = 5;
/// How often a final report that waits for a download says how far that has come.
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

/// A queue of downloads, which a thread works through one at a time.
pub struct Downloads {
    settings: Debuginfod,
    state: Mutex<DownloadQueue>,
    changed: Condvar,
}

#[derive(Default)]
struct DownloadQueue {
    asked: HashSet<(BuildId, Artifact)>,
    /// The first download in the queue is under way.
    queue: VecDeque<MissingFile>,
    /// The bytes of the current download so far, and in all. Closing `socket` ends it.
    progress: (u64, Option<u64>),
    socket: Option<UnixStream>,
    has_news: bool,
    is_given_up: bool,
    notes: Vec<Text>,
}

impl Downloads {
    pub fn new(settings: Debuginfod) -> Self {
        Self { settings, state: Mutex::default(), changed: Condvar::new() }
    }

    /// Queues a download, unless the file has been asked for before. `on_arrival` is called when a
    /// file has arrived, before any waiter is woken.
    pub fn want(self: &Arc<Self>, missing: MissingFile, on_arrival: impl Fn() + Send + 'static) {
        let mut state = lock(&self.state);
        let has_room = !state.is_given_up && state.asked.len() < MAX_DOWNLOADS;
        if has_room && state.asked.insert((missing.id.clone(), missing.artifact)) {
            state.queue.push_back(missing);
            if state.queue.len() == 1 {
                let downloads = Arc::clone(self);
                let thread = std::thread::Builder::new().name("downloads".into());
                if thread.spawn(move || downloads.download_all(on_arrival)).is_err() {
                    state.queue.clear();
                }
            }
        }
    }

    pub fn progress(&self) -> Option<Text> {
        lock(&self.state).progress()
    }

    pub fn notes(&self) -> Vec<Text> {
        lock(&self.state).notes.clone()
    }

    /// Waits for all downloads, and shows their progress on standard error. Returns whether any has
    /// ended since the last call.
    pub fn wait(&self) -> bool {
        let (mut announced, mut told) = (None, Instant::now());
        let mut state = lock(&self.state);
        while let (Some(missing), Some(progress)) = (state.queue.front(), state.progress()) {
            if announced.replace(missing.clone()).as_ref() != Some(missing) {
                log::warn!("asking debuginfod for the {} of {}", what(missing), missing.name);
            } else if told.elapsed() >= PROGRESS_EVERY {
                log::warn!("{progress}");
                told = Instant::now();
            }
            let waited = self.changed.wait_timeout(state, PROGRESS_EVERY);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        std::mem::take(&mut state.has_news)
    }

    pub fn give_up(&self) {
        let mut state = lock(&self.state);
        state.is_given_up = true;
        state.socket.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }

    fn download_all(&self, on_arrival: impl Fn()) {
        let mut next = lock(&self.state).queue.front().cloned();
        while let Some(missing) = next {
            let result = self.download(&missing).unwrap_or_else(|error| {
                let why = match error.kind() {
                    io::ErrorKind::WouldBlock => "it stalled; DEBUGINFOD_TIMEOUT sets the limit",
                    _ => "the download was cut short",
                };
                Err(Failure::Unreachable(why.into()))
            });
            result.iter().for_each(|()| on_arrival());
            let mut state = lock(&self.state);
            (state.progress, state.socket) = Default::default();
            state.has_news |= result.is_ok();
            if let Err(failure) = result {
                // Every further file would take as long to fail.
                state.is_given_up |= matches!(failure, Failure::Unreachable(_));
                let (Failure::Unreachable(why) | Failure::Refused(why)) = failure;
                let note =
                    format!("debuginfod gave no {} of {}: {why}.", what(&missing), missing.name);
                state.notes.push(note.into());
                state.notes.truncate(MAX_NOTES);
                // The report has to be made again, to have the note.
                state.has_news = true;
            }
            let done = if state.is_given_up { state.queue.len() } else { 1 };
            state.queue.drain(..done);
            next = state.queue.front().cloned();
            self.changed.notify_all();
        }
    }

    fn download(&self, missing: &MissingFile) -> io::Result<Result<(), Failure>> {
        // The downloader is silent while it connects, and again while it waits for an answer.
        let timeout = self.settings.timeout.saturating_mul(3);
        let mut child = HelperProcess::start(c2c_launch::helper(FETCH_ARGUMENT), timeout)?;
        let socket = &child.socket;
        lock(&self.state).socket = socket.try_clone().ok();
        let result = send(socket, &(&self.settings, missing)).and_then(|()| {
            loop {
                match receive(socket)? {
                    FetchStatus::Progress(done, all) => lock(&self.state).progress = (done, all),
                    FetchStatus::Ended(result) => break Ok(result),
                }
            }
        });
        // When its socket closes, the downloader removes any partial file and ends.
        _ = socket.shutdown(Shutdown::Both);
        _ = child.process.wait();
        result
    }
}

impl DownloadQueue {
    fn progress(&self) -> Option<Text> {
        let (missing, (done, all)) = (self.queue.front()?, self.progress);
        let all = all.map(|all| format!(" of {}", HumanBytes(all))).unwrap_or_default();
        let (name, done) = (&missing.name, HumanBytes(done));
        Some(format!("Fetching the {} of {name}: {done}{all}", what(missing)).into())
    }
}

fn what(missing: &MissingFile) -> &'static str {
    match missing.artifact {
        Artifact::DebugFile => "debug file",
        Artifact::Executable => "binary",
    }
}
