//! Helpers for running other programs, and for the directories that they work in.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Returns the root of the repository.
pub fn root() -> PathBuf {
    let mut path = PathBuf::from(env!("CARGO_MANIFEST_DIR"));
    path.pop();
    path
}

pub fn target_dir() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// Creates a directory, after removing any that was there.
pub fn empty_dir(directory: PathBuf) -> Result<PathBuf> {
    if directory.exists() {
        std::fs::remove_dir_all(&directory)?;
    }
    std::fs::create_dir_all(&directory)?;
    Ok(directory)
}

pub fn cargo(words: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` describes this package in variables. A build script that depends on one would run
    // again, and all that uses its crate would be built again.
    let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let is_ours =
        |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    inherited.filter(is_ours).for_each(|name| _ = command.env_remove(name));
    command.current_dir(root()).args(words.split_whitespace());
    command
}

pub fn release_binary() -> Result<PathBuf> {
    cargo("build --locked --release --package c2c-live").run()?;
    Ok(target_dir().join("release/c2c-live"))
}

/// Returns a command that runs a program as root, through sudo unless we are root already.
pub fn as_root(program: &Path) -> Result<Command> {
    if std::fs::metadata("/proc/self")?.uid() == 0 {
        return Ok(Command::new(program));
    }
    let mut sudo = Command::new("sudo");
    sudo.arg(program);
    Ok(sudo)
}

/// Runs a command to its end, and turns its failure into an error.
pub trait Execute {
    /// Runs the program, and fails unless it succeeds.
    fn run(&mut self) -> Result<()>;
    /// Does the same, and returns the program's standard output.
    fn read(&mut self) -> Result<String>;
}

impl Execute for Command {
    fn run(&mut self) -> Result<()> {
        self.stdout(Stdio::inherit()).read().map(drop)
    }

    fn read(&mut self) -> Result<String> {
        let output = self
            .stderr(Stdio::inherit())
            .output()
            .with_context(|| format!("cannot start {:?}; is it installed?", self.get_program()))?;
        ensure!(output.status.success(), "{self:?} failed: {}", output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
