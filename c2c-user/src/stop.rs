//! The signals that ask us to end. One that was ignored when we were started stays ignored.

use std::io;
use std::sync::Arc;
use std::task::Poll;

use c2c_launch::queued::STOP_WAITING;
use c2c_launch::signals::was_ignored;
use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGTERM};
use tokio::signal::unix::{self, SignalKind};

pub struct StopSignals(Vec<unix::Signal>);

impl StopSignals {
    /// From now on, none of them ends the process by itself.
    pub fn catch() -> io::Result<Self> {
        // After Ctrl-C, a user may still be reading the report in a pager.
        stop_waiting_for_readers_at(&[SIGTERM, SIGHUP])?;
        let signals = heeded(&[SIGINT, SIGTERM, SIGHUP]).map(SignalKind::from_raw);
        signals.map(unix::signal).collect::<io::Result<_>>().map(Self)
    }

    pub async fn next(&mut self) {
        std::future::poll_fn(|context| {
            let has_come = self.0.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
            if has_come { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// For when the run is over. Any of them then ends a wait for a reader that has stalled.
    pub fn leave_to_output(self) -> io::Result<()> {
        stop_waiting_for_readers_at(&[SIGINT])
    }
}

fn stop_waiting_for_readers_at(signals: &[Signal]) -> io::Result<()> {
    heeded(signals)
        .try_for_each(|it| signal_hook::flag::register(it, Arc::clone(&STOP_WAITING)).map(drop))
}

fn heeded(signals: &[Signal]) -> impl Iterator<Item = i32> {
    signals.iter().filter(|signal| !was_ignored(**signal)).map(|signal| *signal as i32)
}
