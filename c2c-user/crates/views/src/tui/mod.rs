//! The live view. It draws only when an update, a key or a resize gives it a reason to.

mod app;
mod contents;
mod cursor;
mod keys;
mod panels;
mod screen;
mod support;
mod table;
mod trends;
mod update;

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Context, Result};
use app::App;
use c2c_launch::signals::was_ignored;
use crossterm::event::{Event, EventStream};
use futures_util::StreamExt;
use keys::Effect;
use nix::sys::signal::{Signal, killpg, raise};
use screen::Screen;
use support::TerminalSupport;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
pub use update::{Live, Request, Update};

use crate::Display;

/// If the terminal has not taken the last frame, it is tried again after this long.
const RETRY: Duration = Duration::from_millis(20);

/// Why the view has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ViewEnd {
    Quit,
    TerminalClosed,
}

/// Runs the live view until it ends. The terminal is restored when this returns, and also if it is
/// dropped.
pub async fn run(
    updates: watch::Receiver<Option<Update>>,
    requests: mpsc::UnboundedSender<Request>,
    display: Display,
) -> Result<ViewEnd> {
    let screen = Screen::open().context("the view needs a terminal; use --stdio or --json")?;
    let shown = tokio::select! {
        Ok(()) = screen::hang_up() => return Ok(ViewEnd::TerminalClosed),
        shown = show(screen, App::new(display), updates, requests) => shown,
    };
    match shown {
        // Once a terminal is closed, it no longer counts as a terminal.
        Err(_) if !io::stdout().is_terminal() => Ok(ViewEnd::TerminalClosed),
        other => Ok(other.map(|()| ViewEnd::Quit)?),
    }
}

/// Draws updates and handles keys until the user quits.
async fn show(
    mut screen: Screen,
    mut app: App,
    mut updates: watch::Receiver<Option<Update>>,
    requests: mpsc::UnboundedSender<Request>,
) -> io::Result<()> {
    let may_stop = !was_ignored(Signal::SIGTSTP);
    let mut stops = may_stop.then(|| signal(SignalKind::from_raw(libc::SIGTSTP))).transpose()?;
    let mut resumes = signal(SignalKind::from_raw(libc::SIGCONT))?;
    let (support, mut events) = (TerminalSupport::from_environment(), EventStream::new());
    app.update(updates.borrow_and_update().clone());
    loop {
        let is_drawn = screen.is_ready();
        if is_drawn {
            screen.draw(|frame| panels::draw(&mut app, frame, support))?;
        }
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
            Some(()) = async { stops.as_mut()?.recv().await } => {
                screen::give_back();
                raise(Signal::SIGSTOP)?;
                None
            }
            _ = resumes.recv() => Some(Effect::Repaint),
            () = tokio::time::sleep(RETRY), if !is_drawn => None,
        };
        match (effect, &mut stops) {
            (None, _) | (Some(Effect::Suspend), None) => {}
            (Some(Effect::Quit), _) => return Ok(()),
            (Some(Effect::Repaint), _) => screen.take()?,
            // A run that has just ended no longer listens.
            (Some(Effect::Ask(request)), _) => drop(requests.send(request)),
            (Some(Effect::Suspend), Some(stops)) => {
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
