//! What the end-to-end tests share.

pub mod agent;
pub mod browser;
pub mod http;
mod lock;
pub mod patient;
pub mod running;
pub mod terminal;

use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_c2c-live");

pub fn c2c_live() -> Command {
    let mut command = Command::new(BINARY);
    command.env_remove("SUDO_UID").env_remove("RUST_BACKTRACE").env_remove("DEBUGINFOD_URLS");
    command
}

/// A path relative to the repository's root.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Whether a test can run. A user gets a note and a skip; in CI the test fails instead.
pub fn have(met: bool, what: &str) -> bool {
    if !met {
        assert!(std::env::var_os("CI").is_none(), "this test needs {what}");
        say_skipped(what);
    }
    met
}

/// Writes past the harness, which hides the output of a passing test.
pub fn say_skipped(need: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let note = format!("skipped {test}: it needs {need}\n");
    std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
}

pub fn have_program(name: &str) -> bool {
    let found = Command::new("sh").args(["-c", "command -v \"$0\"", name]).output().unwrap();
    have(found.status.success(), name)
}

/// Gives a test that profiles the machine to itself until the result is dropped, since other work
/// on the cores spoils a measurement. Returns `None` if the test has to skip.
pub fn live() -> Option<File> {
    let cpus = std::thread::available_parallelism().unwrap().get();
    let can_run = have(nix::unistd::geteuid().is_root(), "root") && have(cpus > 1, "two CPUs");
    can_run.then(|| locked(File::lock))
}

/// Keeps live tests waiting while a test that profiles nothing keeps a core busy for long. Several
/// such tests can run at once.
pub fn busy() -> File {
    locked(File::lock_shared)
}

fn locked(lock: fn(&File) -> std::io::Result<()>) -> File {
    let file = File::create(lock::path()).unwrap();
    lock(&file).unwrap();
    file
}

pub fn stdout(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// Runs a command that must succeed, and returns its standard output.
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, stderr(&output));
    stdout(&output)
}

/// Copies a program that is to be run. The kernel refuses to run a file that is open for writing,
/// and a descriptor of ours could stay open in a child that another test has just forked.
pub fn copy_program(from: impl AsRef<OsStr>, to: &Path) {
    succeed(Command::new("cp").arg(from).arg(to));
}

pub fn json(command: &mut Command) -> Value {
    serde_json::from_str(&succeed(command)).unwrap()
}
