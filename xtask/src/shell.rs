//! Running other programs.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub fn root() -> PathBuf {
    let mut path = PathBuf::from(env!("CARGO_MANIFEST_DIR"));
    path.pop();
    path
}

pub fn target_dir() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

pub fn cargo(words: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` describes this package in variables. A build script that depends on one would run
    // again, and all that uses its crate would be built again.
    let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in
        inherited.filter(|it| it.starts_with("CARGO_PKG_") || it.starts_with("CARGO_MANIFEST_"))
    {
        command.env_remove(name);
    }
    command.current_dir(root()).args(words.split_whitespace());
    command
}

pub fn release_binary() -> Result<PathBuf> {
    cargo("build --locked --release --package c2c-live").run()?;
    Ok(target_dir().join("release/c2c-live"))
}

pub fn as_root(program: &Path) -> Result<Command> {
    if std::fs::metadata("/proc/self")?.uid() == 0 {
        return Ok(Command::new(program));
    }
    let mut sudo = Command::new("sudo");
    sudo.arg(program);
    Ok(sudo)
}

pub trait Execute {
    /// Fails unless the program succeeds.
    fn run(&mut self) -> Result<()>;
    /// The same, and returns its standard output.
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
