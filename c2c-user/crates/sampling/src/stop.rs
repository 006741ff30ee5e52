//! Catches the signals that ask us to end. One that was ignored when we were started stays ignored.

use std::io;
use std::sync::Arc;
use std::task::Poll;

use c2c_launch::queued::STOP_WAITING;
use c2c_launch::signals::was_ignored;
use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGTERM};
use tokio::signal::unix::{self, SignalKind};

/// The handlers of SIGINT, SIGTERM and SIGHUP.
pub struct StopSignals(Vec<unix::Signal>);

impl StopSignals {
    /// Installs the handlers. From then on, none of the signals ends the process by itself.
    pub fn catch() -> io::Result<Self> {
        // After Ctrl-C, a user may still be reading the report in a pager.
        stop_waiting_for_readers_at(&[SIGTERM, SIGHUP])?;
        let signals = not_ignored(&[SIGINT, SIGTERM, SIGHUP]).map(SignalKind::from_raw);
        signals.map(unix::signal).collect::<io::Result<_>>().map(Self)
    }

    /// Waits for the next of the signals.
    pub async fn next(&mut self) {
        std::future::poll_fn(|context| {
            let has_come = self.0.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
            if has_come { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// Makes each of the signals end a wait for a reader that has stalled. Call it once the run is
    /// over.
    pub fn leave_to_output(self) -> io::Result<()> {
        stop_waiting_for_readers_at(&[SIGINT])
    }
}

fn stop_waiting_for_readers_at(signals: &[Signal]) -> io::Result<()> {
    not_ignored(signals)
        .try_for_each(|it| signal_hook::flag::register(it, Arc::clone(&STOP_WAITING)).map(drop))
}

fn not_ignored(signals: &[Signal]) -> impl Iterator<Item = i32> {
    signals.iter().filter(|signal| !was_ignored(**signal)).map(|signal| *signal as i32)
}

/// Waits for a future if there is one, and otherwise for ever.
pub async fn when<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}
