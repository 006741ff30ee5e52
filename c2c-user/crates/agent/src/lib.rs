//! The agent, `c2c-live serve`, which profiles a host now and then and serves the results by HTTP.
//!
//! One thread profiles in short *spells*. The other counts what they found, and answers requests
//! for metrics, snapshots, pages and pprof profiles. The two share only a queue, so no client can
//! hold up a spell.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod abridge;
mod capped;
mod cgroups;
mod duty;
mod http;
mod metrics;
mod names_cache;
mod recent;
mod redact;
mod routes;
mod sampler;
mod spell;
mod store;
mod usage;

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use c2c_capture::machine::privileges;
use c2c_capture::{self as capture, Capture, NoInspector, TargetScope, Targets};
use c2c_launch::{Capabilities, Launched, Streams};
use c2c_names as names;
use c2c_sampling::{self as sampling, REAPING_TIME, StopSignals, Target, when};
pub use duty::Duty;
pub use metrics::SeriesCaps;
use sampler::Sampler;
use store::SpellStore;
use tokio::task::LocalSet;

/// What the agent profiles, how often, and where it listens.
pub struct Options {
    pub target: Target,
    pub listen: SocketAddr,
    pub duty: Duty,
    pub caps: SeriesCaps,
    pub capture: capture::Options,
    pub names: names::Options,
}

/// Serves until a signal comes or the target ends. Returns the exit status of a launched command
/// that failed.
#[tokio::main(flavor = "current_thread")]
pub async fn run(options: Options) -> Result<Option<u8>> {
    let Options { target, listen, duty, caps, capture, names } = options;
    let startup = sampling::prepare_process();
    let (target, description) = target.check()?;
    // A command's arguments may hold secrets, and whoever reaches the port can read this.
    let description = target.words().first().map_or(description, |it| it.as_encoded_bytes().into());
    let mut stop = StopSignals::catch()?;
    let listener = http::listen(listen)?;

    // Capabilities belong to a thread. So a command starts before they go, and our threads after.
    let options = capture::Options { scope: target.scope(), ..capture };
    let timer_period = options.timer_period();
    let mut capture = Capture::open(options, Box::new(NoInspector))?;
    let run = sampling::describe_machine(&capture, description, timer_period);
    let sampler = Sampler::new(run, names, duty);
    let mut command = target.start(&mut capture, &Streams::Inherited, startup)?;
    let paranoia = privileges::kernel_setting("perf_event_paranoid");
    Capabilities::needed(paranoia)?.drop_others()?;

    let are_processes = target.scope() == TargetScope::Processes;
    let mut targets = are_processes.then(|| capture.targets()).transpose()?;
    let why = "No spell has ended lately. The first ends a few seconds after the agent starts.";
    let store = Rc::new(SpellStore::new(duty, caps, sampler.blank(why)));
    let (spells, mut ended) = tokio::sync::mpsc::channel(4);
    let thread = std::thread::Builder::new().name("spells".into());
    let spawned = thread.spawn(move || sampler.run(capture, &spells));
    spawned.context("cannot start a thread; see `ulimit -u`")?;
    log::warn!("serving on http://{}/", listener.local_addr()?);
    if !are_processes && privileges::pid_namespace().is_some() {
        log::warn!("warning: only this pid namespace is seen; in a container, share the host's");
    }

    let count = async {
        while let Some(spell) = ended.recv().await {
            store.record(spell);
        }
        anyhow!("the thread that profiles has ended")
    };
    let (clients, mut status) = (LocalSet::new(), None);
    let result = tokio::select! {
        // Ctrl-C reaches the command too, and that is not its failure.
        biased;
        () = stop.next() => Ok(()),
        exit = when(command.as_mut().map(Launched::wait)) => exit.map(|it| status = Some(it)),
        () = when(targets.as_mut().map(|it| end_of(it, matches!(target, Target::Command { .. })))) => {
            log::warn!("the target has ended");
            Ok(())
        }
        error = count => Err(error),
        error = clients.run_until(http::serve(listener, Rc::clone(&store))) => Err(error),
    };
    drop(clients);
    if let Some(command) = command.filter(|_| status.is_none()) {
        command.terminate(&Vec::from_iter(targets.iter().flat_map(Targets::running)));
        command.finish().await;
    }
    result.map(|()| status.filter(|status| *status != 0))
}

/// Waits for the target to end. After a command it waits longer, so that the command's exit status
/// comes first.
async fn end_of(targets: &mut Targets, is_command: bool) {
    while !targets.have_ended() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    tokio::time::sleep(if is_command { REAPING_TIME } else { Duration::ZERO }).await;
}
