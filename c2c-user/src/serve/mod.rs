//! The agent. One thread profiles in spells, and this one counts what they found and answers
//! requests. They share only a queue, so no client can hold up a spell.

mod abridge;
mod board;
mod capped;
mod cgroups;
mod duty;
mod http;
mod ledger;
mod namer;
mod recent;
mod redact;
mod routes;
mod sampler;
mod spell;
mod usage;

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use board::Board;
use c2c_capture::machine::{isolation, privileges};
use c2c_capture::{self as capture, TargetScope, Targets};
use c2c_launch::{Capabilities, Launched, StartupState, Streams};
use c2c_names as names;
pub use duty::Duty;
pub use ledger::SeriesCaps;
use sampler::Sampler;
use tokio::task::LocalSet;

use crate::live::{REAPING_TIME, Target, when};
use crate::stop::StopSignals;

pub struct Config {
    pub target: Target,
    pub listen: SocketAddr,
    pub duty: Duty,
    pub caps: SeriesCaps,
    pub capture: capture::Options,
    pub names: names::Options,
}

/// Ends with a signal, or with its target. Returns the exit status of a launched command that failed.
#[tokio::main(flavor = "current_thread")]
pub async fn run(config: Config) -> Result<Option<u8>> {
    let Config { target, listen, duty, caps, capture, names } = config;
    #[cfg(target_env = "gnu")]
    c2c_launch::return_large_blocks();
    let startup = StartupState::save_and_adjust(isolation::isolated());
    let (target, description) = target.check()?;
    // A command's arguments may hold secrets, and whoever reaches the port can read this.
    let description = target.words().first().map_or(description, |it| it.as_encoded_bytes().into());
    let mut stop = StopSignals::catch()?;
    let listener = http::listen(listen)?;

    // Capabilities belong to a thread. So a command starts before they go, and our threads after.
    let options = capture::Options { scope: target.scope(), ..capture };
    let mut sampler = Sampler::open(options, description, names, duty)?;
    let mut command = match &target {
        Target::Processes(pids) => sampler.capture.attach(pids).map(|()| None)?,
        Target::Command { words, .. } => {
            let spawn = || Launched::spawn(words, &Streams::Inherited, startup);
            Some(sampler.capture.launch(|cpu| startup.restores(cpu), spawn)?)
        }
        Target::Cgroup(_) | Target::Machine => None,
    };
    let paranoia = privileges::kernel_setting("perf_event_paranoid");
    Capabilities::needed(paranoia)?.drop_others()?;

    let are_processes = target.scope() == TargetScope::Processes;
    let mut targets = are_processes.then(|| sampler.capture.targets()).transpose()?;
    let board = Rc::new(Board::new(
        duty,
        caps,
        sampler.blank(
            "No spell has ended lately. The first ends a few seconds after the agent starts.",
        ),
    ));
    let (spells, mut ended) = tokio::sync::mpsc::channel(4);
    let thread = std::thread::Builder::new().name("spells".into());
    thread.spawn(move || sampler.run(&spells)).context("cannot start a thread; see `ulimit -u`")?;
    log::warn!("serving on http://{}/", listener.local_addr()?);
    if !are_processes && privileges::pid_namespace().is_some() {
        log::warn!("warning: only this pid namespace is seen; in a container, share the host's");
    }

    let count = async {
        while let Some(spell) = ended.recv().await {
            board.post(spell);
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
        error = clients.run_until(http::serve(listener, Rc::clone(&board))) => Err(error),
    };
    drop(clients);
    if let Some(command) = command.filter(|_| status.is_none()) {
        command.terminate(&Vec::from_iter(targets.iter().flat_map(Targets::running)));
        command.finish().await;
    }
    result.map(|()| status.filter(|status| *status != 0))
}

/// A command gets the time to give its exit status.
async fn end_of(targets: &mut Targets, is_command: bool) {
    while !targets.have_ended() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    tokio::time::sleep(if is_command { REAPING_TIME } else { Duration::ZERO }).await;
}
