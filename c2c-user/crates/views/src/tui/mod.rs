//! The live view. It draws only when an update, a key or a resize gives it a reason to.

mod app;
mod cursor;
mod keys;
mod panels;
mod screen;
mod sheet;
mod trends;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use app::App;
pub use c2c_model::Span;
use c2c_model::Text;
use c2c_snapshot::Snapshot;
use crossterm::event::{Event, EventStream};
use futures_util::StreamExt;
use keys::Effect;
use nix::sys::signal::{Signal, killpg, raise};
use screen::Screen;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};

use crate::Display;

#[derive(Clone, Debug)]
pub struct Update {
    pub snapshot: Arc<Snapshot>,
    pub span: Span,
    /// Unset for a file.
    pub live: Option<Live>,
    /// The outcome of [`Request::Save`].
    pub message: Option<Text>,
}

/// The part of the run that a snapshot covers.
#[derive(Clone, Copy, Debug)]
pub struct Live {
    pub elapsed: Duration,
    /// Of one core.
    pub own_cpu_percent: f64,
    pub own_memory_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Show(Span),
    Save,
}

/// Returns when the user quits. The terminal is restored then, and also if this is dropped.
pub async fn run(
    mut updates: watch::Receiver<Option<Update>>,
    requests: mpsc::UnboundedSender<Request>,
    display: Display,
) -> Result<()> {
    let mut stops = signal(SignalKind::from_raw(libc::SIGTSTP))?;
    let mut resumes = signal(SignalKind::from_raw(libc::SIGCONT))?;
    let colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut app = App::new(display);
    let mut screen = Screen::open().context("the view needs a terminal; use --stdio or --json")?;
    let mut events = EventStream::new();
    app.update(updates.borrow_and_update().clone());
    loop {
        screen.draw(|frame| panels::draw(&mut app, frame, colour))?;
        let effect = tokio::select! {
            Ok(()) = updates.changed() => {
                app.update(updates.borrow_and_update().clone());
                None
            }
            event = events.next() => match event.transpose()? {
                Some(Event::Key(key)) => app.press(key),
                Some(_) => None,
                None => Some(Effect::Quit),
            },
            _ = stops.recv() => {
                screen::give_back();
                raise(Signal::SIGSTOP)?;
                None
            }
            _ = resumes.recv() => Some(Effect::Repaint),
        };
        match effect {
            None => {}
            Some(Effect::Quit) => return Ok(()),
            Some(Effect::Repaint) => screen.take()?,
            // A run that has just ended no longer listens.
            Some(Effect::Ask(request)) => drop(requests.send(request)),
            Some(Effect::Suspend) => {
                // In raw mode the terminal signals nobody, and the shell waits for the whole job.
                screen::give_back();
                killpg(nix::unistd::getpgrp(), Signal::SIGTSTP)?;
                stops.recv().await;
                raise(Signal::SIGSTOP)?;
            }
        }
    }
}

#[cfg(test)]
mod tests;
