//! Starts and ends the command that the user gave after `--`.

use std::ffi::OsString;
use std::io::{self, ErrorKind, IsTerminal, PipeWriter};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use c2c_model::Pid;
use nix::sys::signal::{Signal, kill};
use tokio::process::{Child, Command};

use super::startup::StartupState;
use super::sudo_user::SudoUser;

const TIME_TO_END: Duration = Duration::from_secs(5);

/// Says where a launched command's standard streams go.
#[derive(Debug)]
pub enum Streams {
    Inherited,
    /// Its output goes to standard error, because we write JSON to standard output.
    OutputToError,
    /// The live view has the terminal, so what was meant for it goes to a spool's pipe.
    Deferred(PipeWriter),
}

/// A command that we have started.
pub struct Launched {
    child: Child,
}

impl Launched {
    /// Starts a command as the user who called sudo, with the state that we were started with.
    pub fn spawn(
        words: &[OsString],
        streams: &Streams,
        startup: StartupState,
    ) -> Result<(Self, Pid)> {
        let (program, arguments) = words.split_first().context("give a command after --")?;
        let mut command = Command::new(program);
        command.args(arguments);
        redirect(&mut command, streams).context("cannot set the command's output aside")?;
        let sudo_user = SudoUser::find();
        if let Some(user) = sudo_user.as_ref().and_then(|sudo_user| sudo_user.account.as_ref()) {
            command.env("HOME", &user.dir).env("USER", &user.name).env("LOGNAME", &user.name);
        }
        let under_sudo = sudo_user.is_some();
        let prepare = move || {
            startup.restore()?;
            sudo_user.as_ref().map_or(Ok(()), SudoUser::become_in_this_thread)
        };
        // SAFETY: `prepare` only makes system calls.
        unsafe { command.pre_exec(prepare) };

        let child = command.spawn().map_err(|error| {
            let name = program.display();
            let searched = !program.as_encoded_bytes().contains(&b'/');
            // A search of PATH that met an unreadable directory fails with the second error.
            let is_missing =
                matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied);
            if searched && under_sudo && is_missing {
                anyhow!(
                    "cannot find {name} on the PATH that sudo sets. Give its full path, as in \
                     `-- \"$(command -v {name})\"`, or keep your PATH with \
                     `sudo env \"PATH=$PATH\" c2c-live ...`."
                )
            } else {
                anyhow!("cannot run {name}: {error}. Check its path and permissions.")
            }
        })?;
        let pid = Pid(child.id().context("the command has no process id")?);
        Ok((Self { child }, pid))
    }

    /// Waits for the command, and returns the status that a shell would report.
    pub async fn wait(&mut self) -> Result<u8> {
        let status = self.child.wait().await?;
        Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
    }

    /// Sends SIGTERM to the command and to `family`, which must be its descendants.
    pub fn terminate(&self, family: &[Pid]) {
        let own = self.child.id().map(Pid).filter(|pid| !family.contains(pid));
        for pid in family.iter().chain(&own) {
            // It may have ended by itself.
            let _ = kill(nix::unistd::Pid::from_raw(pid.0 as i32), Signal::SIGTERM);
        }
    }

    /// Gives the command time to end, and warns if it does not.
    pub async fn finish(mut self) {
        if tokio::time::timeout(TIME_TO_END, self.child.wait()).await.is_err() {
            let pid = self.child.id().unwrap_or_default();
            log::warn!("the command ignored SIGTERM, and still runs as process {pid}");
        }
    }
}

fn redirect(command: &mut Command, streams: &Streams) -> io::Result<()> {
    match streams {
        Streams::Inherited => {}
        Streams::OutputToError => drop(command.stdout(io::stderr())),
        Streams::Deferred(pipe) => {
            command.stdout(pipe.try_clone()?);
            if io::stderr().is_terminal() {
                command.stderr(pipe.try_clone()?);
            }
            if io::stdin().is_terminal() {
                command.stdin(Stdio::null());
            }
        }
    }
    Ok(())
}
