//! A shell in a pseudo-terminal whose screen can be read: a tmux server of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

const PATIENCE: Duration = Duration::from_secs(20);

pub struct Terminal {
    socket: PathBuf,
}

impl Terminal {
    /// The shell starts in `directory`, which also gets the server's socket.
    pub fn open(directory: &Path, columns: u16, rows: u16) -> Result<Self> {
        let terminal = Self { socket: directory.join("tmux.socket") };
        let (columns, rows) = (columns.to_string(), rows.to_string());
        let directory = directory.to_string_lossy();
        let shell = "env -u NO_COLOR -u SUDO_UID -u DEBUGINFOD_URLS \
            LC_ALL=C.UTF-8 PS1='$ ' HISTFILE= bash --norc";
        terminal.tmux(&[
            "new-session",
            "-d",
            "-x",
            &columns,
            "-y",
            &rows,
            "-c",
            &directory,
            shell,
        ])?;
        terminal.wait_for("$")?;
        Ok(terminal)
    }

    pub fn tmux(&self, words: &[&str]) -> Result<String> {
        let mut tmux = Command::new("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(&self.socket).args(words);
        let output = tmux.output().context("cannot start tmux; is it installed?")?;
        ensure!(output.status.success(), "{tmux:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    pub fn enter(&self, command_line: &str) -> Result<()> {
        self.tmux(&["send-keys", "-l", command_line])?;
        self.press("Enter")
    }

    /// A key by tmux's name for it, such as `q`, `Tab` or `C-c`.
    pub fn press(&self, key: &str) -> Result<()> {
        self.tmux(&["send-keys", key]).map(drop)
    }

    pub fn screen(&self) -> Result<String> {
        self.tmux(&["capture-pane", "-p"])
    }

    /// Returns the screen once it holds `text`.
    pub fn wait_for(&self, text: &str) -> Result<String> {
        let start = Instant::now();
        loop {
            let screen = self.screen()?;
            if screen.contains(text) {
                return Ok(screen);
            }
            ensure!(start.elapsed() < PATIENCE, "{text:?} did not appear on:\n{screen}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.tmux(&["kill-server"]);
    }
}
