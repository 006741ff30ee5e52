//! The live view. It draws only when an update, a key or a resize gives it a reason to.

mod abilities;
mod app;
mod cursor;
mod keys;
mod panels;
mod screen;
mod sheet;
mod sheets;
mod trends;
mod update;

use abilities::Abilities;
use anyhow::{Context, Result};
use app::App;
use crossterm::event::{Event, EventStream};
use futures_util::StreamExt;
use keys::Effect;
use nix::sys::signal::{Signal, killpg, raise};
use screen::Screen;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
pub use update::{Live, Request, Update};

use crate::Display;

/// Returns when the user quits. The terminal is restored then, and also if this is dropped.
pub async fn run(
    mut updates: watch::Receiver<Option<Update>>,
    requests: mpsc::UnboundedSender<Request>,
    display: Display,
) -> Result<()> {
    let mut stops = signal(SignalKind::from_raw(libc::SIGTSTP))?;
    let mut resumes = signal(SignalKind::from_raw(libc::SIGCONT))?;
    let abilities = Abilities::from_environment();
    let mut app = App::new(display);
    let mut screen = Screen::open().context("the view needs a terminal; use --stdio or --json")?;
    let mut events = EventStream::new();
    app.update(updates.borrow_and_update().clone());
    loop {
        screen.draw(|frame| panels::draw(&mut app, frame, abilities))?;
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
