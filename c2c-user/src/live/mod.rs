//! A live run, from its target to its report.

mod feed;
mod journal;
mod sampling_loop;

use std::ffi::OsString;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use c2c_analysis::Pacing;
use c2c_capture::machine::geometry;
use c2c_capture::{self as capture, CallGraph, Capture};
use c2c_launch::signals::was_ignored;
use c2c_launch::{Launched, Output, Priority, Streams};
use c2c_names::{self as names, Names, Unwinder};
use c2c_report::Report;
use c2c_sampling::{
    self as sampling, Ceiling, LiveProfiler, StopSignals, Target, USUAL_FRAMES, when,
};
use c2c_views::Display;
use c2c_views::tui::{self, ViewEnd};
use feed::ViewFeed;
use journal::{EndedJournal, Journal};
use nix::sys::signal::Signal;
use sampling_loop::SamplingLoop;

use crate::save_key::SaveKey;

/// A shell reports the signal that killed a command as its number plus this.
const KILLED: u8 = 128;

/// A stack is unwound this far if the user asks for whole stacks.
const DEEP_FRAMES: usize = 64;

/// What a live run profiles, when it ends, and what it shows and writes on the way.
pub struct Options {
    pub target: Target,
    /// A command that is no part of the target, and ends the run when it ends.
    pub timed_by: Option<Vec<OsString>>,
    pub capture: capture::Options,
    pub names: names::Options,
    pub duration: Option<Duration>,
    /// It is asked each second, and ends the run early when it says yes.
    pub has_enough: Option<fn(&Report) -> bool>,
    pub streams: Streams,
    /// The live view is shown if this is set.
    pub view: Option<(Display, SaveKey)>,
    pub journal: Option<Output>,
}

/// The report of a live run, and how the run ended.
pub struct FinishedRun {
    pub report: Report,
    /// The exit status of a launched command that failed by itself.
    pub failure: Option<u8>,
    /// This is an error if the sampling or the view failed. The report then has what came before
    /// that.
    pub outcome: Result<()>,
    pub journal: Option<EndedJournal>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(options: Options) -> Result<FinishedRun> {
    let Options { target, timed_by, capture, names, duration, has_enough, streams, view, journal } =
        options;
    let startup = sampling::prepare_process();
    let priority = Priority::follow_load();
    let (target, description) = target.check()?;
    let mut stop = StopSignals::catch()?;

    let (timer_period, frequency) = (capture.timer_period(), capture.frequency);
    let names = Names::new(names::Options { geometry: geometry::read(), ..names });
    let depth =
        if capture.call_graph == Some(CallGraph::Unwinding) { DEEP_FRAMES } else { USUAL_FRAMES };
    let unwinder = Box::new(Unwinder::live(names.clone(), depth));
    let capture = Capture::open(capture::Options { scope: target.scope(), ..capture }, unwinder)?;
    let run = sampling::describe_machine(&capture, description, timer_period);
    let pacing = if frequency.is_some() { Pacing::Steady } else { Pacing::Adaptive };
    let ceiling = Ceiling::of_process(frequency);
    let mut profiler = LiveProfiler::new(capture, run, names.clone(), priority, ceiling, pacing);
    let mut command = target.start(&mut profiler.capture, &streams, startup)?;
    if let Some(words) = &timed_by {
        command = Some(Launched::spawn(words, &streams, startup)?.0);
    }
    // The journal begins only now, so that a run which cannot start leaves an earlier one alone.
    let journal = journal.map(|output| Journal::begin(output, &profiler.describe()));

    let (updates, shown) = tokio::sync::watch::channel(None);
    let (asker, mut asked) = tokio::sync::mpsc::unbounded_channel();
    let (display, save_key) = view.unzip();
    let feed = save_key.map(|save_key| ViewFeed::new(updates, save_key));
    let mut sampler = SamplingLoop { profiler, journal, duration, has_enough };
    let (requests, received) = mpsc::channel();
    let mut sampled =
        tokio::task::spawn_blocking(move || (sampler.sample(&received, feed), sampler));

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
                Ok(ViewEnd::TerminalClosed) if was_ignored(Signal::SIGHUP) => {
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
    let (result, mut sampler) = match ended {
        Some(ended) => ended,
        None => sampled.await?,
    };

    if let (Some(command), None) = (&mut command, status) {
        let running = sampler.profiler.capture.running();
        let family: Vec<_> = running.filter(|_| timed_by.is_none()).collect();
        if by_itself && family.is_empty() && timed_by.is_none() {
            let exit = tokio::time::timeout(sampling::REAPING_TIME, command.wait());
            status = exit.await.ok().transpose()?;
        }
        command.terminate(&family);
    }
    let lost_its_target = duration.is_some() && sampler.profiler.capture.target_was_killed();
    let run = &mut sampler.profiler.run;
    run.cut_short = was_stopped_early || lost_its_target || status > Some(KILLED);
    run.blind = result.as_ref().err().map(|it| format!("The sampling failed: {it:#}").into());
    let mut concluding = tokio::task::spawn_blocking(|| sampler.conclude());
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
