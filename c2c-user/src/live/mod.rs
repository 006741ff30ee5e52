//! A live run, from its target to its snapshot.

mod ceiling;
mod feed;
mod journal;
mod sampling;
mod session;
mod target;

use std::ffi::OsString;
use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use c2c_analysis::Pacing;
use c2c_capture::machine::{caches, geometry, host, isolation, topology};
use c2c_capture::{self as capture, CallGraph, Capture};
use c2c_launch::signals::was_ignored;
use c2c_launch::{Launched, Output, Priority, StartupState, Streams};
use c2c_model::{LiveSource, Run, Text};
use c2c_names::{self as names, Names, Unwinder};
use c2c_report::Report;
use c2c_views::Display;
use c2c_views::tui::{self, Ending};
pub use ceiling::Ceiling;
use feed::Feed;
use journal::EndedJournal;
use nix::sys::signal::Signal;
pub use sampling::Sampling;
use session::Session;
pub use target::Target;

use crate::save_key::SaveKey;
use crate::stop::StopSignals;

/// A command that ends with its last process is reaped this soon after.
pub const REAPING_TIME: Duration = Duration::from_secs(2);

/// A shell reports the signal that killed a command as its number plus this.
const KILLED: u8 = 128;

/// Enough to get out of a lock's functions, and a few beyond.
pub const USUAL_FRAMES: usize = 12;
const DEEP_FRAMES: usize = 64;

pub struct Config {
    pub target: Target,
    /// A command that is no part of the target, and ends the run when it ends.
    pub timed_by: Option<Vec<OsString>>,
    pub capture: capture::Options,
    pub names: names::Options,
    pub duration: Option<Duration>,
    /// Is asked each second, and ends the run early when it says yes.
    pub has_enough: Option<fn(&Report) -> bool>,
    pub streams: Streams,
    /// Shows the live view.
    pub view: Option<(Display, SaveKey)>,
    pub journal: Option<Output>,
}

pub struct FinishedRun {
    pub report: Report,
    /// The exit status of a launched command that failed by itself.
    pub failure: Option<u8>,
    /// An error if the sampling or the view failed. The snapshot then has what came before that.
    pub outcome: Result<()>,
    pub journal: Option<EndedJournal>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(config: Config) -> Result<FinishedRun> {
    let Config { target, timed_by, capture, names, duration, has_enough, streams, view, journal } =
        config;
    #[cfg(target_env = "gnu")]
    c2c_launch::return_large_blocks();
    let startup = StartupState::save_and_adjust(isolation::isolated());
    let priority = Priority::follow_load();
    let (target, description) = target.check()?;
    let mut stop = StopSignals::catch()?;

    let (timer_period, frequency) = (capture.timer_period(), capture.frequency);
    let names = Names::new(names::Options { geometry: geometry::read(), ..names });
    let depth =
        if capture.call_graph == Some(CallGraph::Unwinding) { DEEP_FRAMES } else { USUAL_FRAMES };
    let unwinder = Box::new(Unwinder::live(names.clone(), depth));
    let capture = Capture::open(capture::Options { scope: target.scope(), ..capture }, unwinder)?;
    let run = describe_machine(&capture, description, timer_period);
    let pacing = if frequency.is_some() { Pacing::Steady } else { Pacing::Adaptive };
    let ceiling = Ceiling::of_process(frequency);
    let mut sampling = Sampling::new(capture, run, names.clone(), priority, ceiling, pacing);
    let mut command = match &target {
        Target::Processes(pids) => sampling.capture.attach(pids).map(|()| None)?,
        Target::Command { words, .. } => {
            let spawn = || Launched::spawn(words, &streams, startup);
            Some(sampling.capture.launch(|cpu| startup.restores(cpu), spawn)?)
        }
        Target::Cgroup(_) | Target::Machine => None,
    };
    if let Some(words) = &timed_by {
        command = Some(Launched::spawn(words, &streams, startup)?.0);
    }
    // Only now, so that a run which cannot start leaves an earlier journal alone.
    if let Some(output) = journal {
        sampling.keep_journal(output);
    }

    let (updates, shown) = tokio::sync::watch::channel(None);
    let (asker, mut asked) = tokio::sync::mpsc::unbounded_channel();
    let (display, save_key) = view.unzip();
    let feed = save_key.map(|save_key| Feed::new(updates, save_key));
    let mut session = Session { sampling, duration, has_enough };
    let (requests, received) = mpsc::channel();
    let mut sampled =
        tokio::task::spawn_blocking(move || (session.sample(&received, feed), session));

    let mut screen = display.map(|display| Box::pin(tui::run(shown, asker, display)));
    let (mut ended, mut status, mut viewed) = (None, None, Ok(()));
    loop {
        tokio::select! {
            // Ctrl-C reaches the command too, and that is not its failure.
            biased;
            () = stop.next() => {}
            exit = when(command.as_mut().map(Launched::wait)) => status = Some(exit?),
            result = &mut sampled => ended = Some(result?),
            ending = when(screen.as_mut()) => match ending {
                Ok(Ending::TerminalClosed) if was_ignored(Signal::SIGHUP) => {
                    screen = None;
                    continue;
                }
                ending => viewed = ending.map(drop),
            },
            Some(request) = asked.recv() => if requests.send(request).is_ok() { continue },
        }
        break;
    }
    drop((requests, screen));
    let has_planned_end = duration.is_some() || timed_by.is_some() || target.ends_by_itself();
    let was_stopped_early = has_planned_end && ended.is_none() && status.is_none();
    let by_itself = ended.is_some();
    let (result, session) = match ended {
        Some(ended) => ended,
        None => sampled.await?,
    };

    if let (Some(command), None) = (&mut command, status) {
        let running = session.sampling.capture.running();
        let family: Vec<_> = running.filter(|_| timed_by.is_none()).collect();
        if by_itself && family.is_empty() && timed_by.is_none() {
            status = tokio::time::timeout(REAPING_TIME, command.wait()).await.ok().transpose()?;
        }
        command.terminate(&family);
    }
    let lost_its_target = duration.is_some() && session.sampling.capture.target_was_killed();
    let is_cut_short = was_stopped_early || lost_its_target || status > Some(KILLED);
    let breakdown = result.as_ref().err().map(|error| format!("The sampling failed: {error:#}"));
    let amend = move |run: &mut Run| {
        (run.blind, run.cut_short) = (breakdown.map(Text::from), is_cut_short);
    };
    let mut concluding = tokio::task::spawn_blocking(|| session.sampling.conclude(amend));
    let (report, journal) = loop {
        tokio::select! {
            concluded = &mut concluding => break concluded?,
            () = stop.next() => names.give_up_downloads(),
        }
    };
    if let Some(command) = command {
        command.finish().await;
    }
    let outcome = result.and(viewed).and(stop.leave_to_output().map_err(Into::into));
    Ok(FinishedRun { report, failure: status.filter(|status| *status != 0), outcome, journal })
}

/// For a run that starts now.
pub fn describe_machine(capture: &Capture, target: Text, timer_period: Option<Duration>) -> Run {
    let processors = host::Processors::read();
    Run {
        target,
        geometry: capture.geometry(),
        topology: topology::read(),
        caches: caches::measure(),
        cannot_report_hitm: processors.cannot_report_hitm(),
        timer_period,
        host: processors.host(),
        date: Some(SystemTime::now()),
        started: capture.now(),
        ..Run::default()
    }
}

/// Never finishes, if there is nothing to wait for.
pub async fn when<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}
