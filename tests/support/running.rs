//! Processes that a test starts, and that end with it.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use c2c_launch::signals::was_ignored;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Process;

use super::{in_repository, succeed};

pub struct Running(Option<Child>);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self::start_as_is(command.stdout(Stdio::piped()).stderr(Stdio::piped()))
    }

    /// Starts a command with the streams that it already has.
    pub fn start_as_is(command: &mut Command) -> Self {
        // If the tests run under nohup or in the background, a child would go on ignoring these. A
        // handler that does nothing has the same effect here, and is not inherited.
        static ONCE: Once = Once::new();
        ONCE.call_once(|| {
            for signal in [Signal::SIGINT, Signal::SIGHUP].into_iter().filter(|it| was_ignored(*it))
            {
                signal_hook::flag::register(signal as i32, Arc::default()).unwrap();
            }
        });
        Self(Some(command.spawn().unwrap()))
    }

    pub fn pid(&self) -> u32 {
        self.0.as_ref().unwrap().id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    /// Waits for the next line of its standard error.
    pub fn next_error_line(&mut self) -> String {
        let pipe = self.0.as_mut().unwrap().stderr.as_mut().unwrap();
        let mut line = String::new();
        BufReader::with_capacity(1, pipe).read_line(&mut line).unwrap();
        line
    }

    /// Returns what its descriptors point at, such as `anon_inode:[perf_event]`.
    pub fn descriptors(&self) -> Vec<String> {
        let entries = std::fs::read_dir(format!("/proc/{}/fd", self.pid())).unwrap();
        let links = entries.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
        links.map(|link| link.to_string_lossy().into_owned()).collect()
    }

    pub fn children(&self) -> Vec<Process> {
        let threads = Process::new(self.pid() as i32).unwrap().tasks().unwrap().flatten();
        // A thread or a child may end meanwhile.
        let ids = threads.flat_map(|thread| thread.children().unwrap_or_default());
        ids.flat_map(|id| Process::new(id as i32)).collect()
    }

    /// Waits until a profiler has opened its events, and has had the time to start its threads.
    pub fn wait_until_sampling(&self) {
        wait_until("sampling starts", || self.has_perf_events());
        std::thread::sleep(Duration::from_millis(100));
    }

    pub fn has_perf_events(&self) -> bool {
        self.descriptors().iter().any(|it| it.ends_with("[perf_event]"))
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.as_mut().unwrap().try_wait().unwrap().is_some()
    }

    pub fn finish(mut self) -> Output {
        self.0.take().unwrap().wait_with_output().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

pub fn wait_until(what: &str, mut met: impl FnMut() -> bool) {
    let start = Instant::now();
    while !met() {
        assert!(start.elapsed() < Duration::from_secs(30), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Compiles `tests/programs/NAME.c` into a directory.
pub fn compile(name: &str, flags: &[&str], directory: &Path) -> PathBuf {
    let (source, program) =
        (in_repository(&format!("tests/programs/{name}.c")), directory.join(name));
    succeed(
        Command::new("gcc")
            .args(["-O2", "-g", "-pthread"])
            .arg(source)
            .args(flags)
            .arg("-o")
            .arg(&program),
    );
    program
}
