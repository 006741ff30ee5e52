//! Files, reports and commands that a run must not lose, whatever happens to it or to its terminal.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::pty::{Winsize, openpty};
use nix::sys::signal::Signal;
use nix::sys::termios::{FlowArg, tcflow};
use serde_json::Value;

use crate::support::running::{Running, wait_until};
use crate::support::{BINARY, c2c_live, in_repository, live, stderr, stdout};

fn is_snapshot(path: &Path) -> bool {
    fs::read(path)
        .is_ok_and(|it| serde_json::from_slice::<Value>(&it).is_ok_and(|it| it["version"] == 1))
}

#[test]
fn a_run_that_fails_with_nothing_to_show_replaces_no_file() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let files = ["good.json", "good.c2c"].map(|name| directory.path().join(name));
    let run = |words: &[&str]| {
        let mut command = c2c_live();
        command.current_dir(&directory).args(["-o", "good.json", "--journal", "good.c2c"]);
        let output = command.args(words).output().unwrap();
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 2, "{words:?} left a file behind");
        output
    };
    // With no file to lose, its empty ones say what happened.
    assert_eq!(run(&["--", "false"]).status.code(), Some(1));
    assert!(is_snapshot(&files[0]));
    files.iter().for_each(|file| fs::write(file, "good").unwrap());
    for (words, status) in [
        (&["--", "false"][..], 1),
        (&["--", "sh", "-c", "no-such-command"], 127),
        (&["--", "sh", "-c", "ulimit -c 0; kill -SEGV $$"], 139),
        (&["--fail-above", "5", "--", "true"], 1),
    ] {
        let output = run(words);
        assert_eq!(output.status.code(), Some(status), "{words:?}");
        assert!(stderr(&output).contains("good.json is as it was"), "{}", stderr(&output));
        assert!(files.iter().all(|file| fs::read(file).unwrap() == b"good"), "{words:?}");
    }
    assert!(run(&["--", "true"]).status.success());
    assert!(is_snapshot(&files[0]) && fs::read(&files[1]).unwrap().starts_with(b"C2CJOURN"));
}

#[test]
fn an_output_that_is_also_an_input_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let known = fs::read(in_repository("tests/fixtures/snapshot-v1.json")).unwrap();
    fs::write(directory.path().join("known.json"), &known).unwrap();
    let setup = "ln -f known.json hard; ln -sf known.json soft; cp /bin/true program; cp known.json run.json";
    for flags in [
        "--fail-above 5 --accept known.json -o known.json -- true",
        "--fail-above 5 --accept known.json -o hard -- true",
        "--fail-above 5 --accept soft --journal known.json -- true",
        "--fail-above 5 --accept known.json --json -- true >> known.json",
        "report -i run.json --fail-above 5 --accept known.json -o ./soft",
        "report -i - --stdio -o known.json < known.json",
        "diff run.json known.json >> known.json",
        "-o known.json -- cat known.json",
        "report -i run.json -k program -o program",
    ] {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{setup}; exec $0 {flags}"), BINARY]).current_dir(&directory);
        let output = shell.output().unwrap();
        let is_explained =
            ["would be lost", "never replaced"].map(|it| stderr(&output).contains(it));
        assert!(
            output.status.code() == Some(1) && is_explained.contains(&true),
            "{flags}: {output:?}"
        );
        assert!(fs::read(directory.path().join("known.json")).unwrap() == known, "{flags}");
    }
}

#[test]
fn an_ignored_signal_stays_ignored_in_the_profiler_and_in_its_command() {
    let Some(_alone) = live() else { return };
    let script = r#"grep SigIgn /proc/self/status >&2; exec "$0" --json -- env grep -h SigIgn /proc/self/status -"#;
    for ignored in ["HUP", "INT,TERM,PIPE,CHLD"] {
        let (input, ending) = std::io::pipe().unwrap();
        let mut command = Command::new("env");
        command.args([&format!("--ignore-signal={ignored}"), "bash", "-c", script, BINARY]);
        let mut profiler = Running::start(command.stdin(input).env_remove("SUDO_UID"));
        let inherited = profiler.next_error_line();
        wait_until("its command runs", || {
            !profiler.children().is_empty() && profiler.has_perf_events()
        });
        ignored.split(',').for_each(|name| profiler.signal(format!("SIG{name}").parse().unwrap()));
        drop(ending);
        let output = profiler.finish();
        assert!(output.status.success() && !stdout(&output).contains("cut short"), "{output:?}");
        // The signals from 32 on include two that the C library keeps for itself.
        let standard = |line: &str| u64::from_str_radix(line[7..].trim(), 16).unwrap() % (1 << 31);
        assert_eq!(standard(&stderr(&output)), standard(&inherited), "{ignored}");
    }
}

/// A profiler whose controlling terminal is a pseudo-terminal of ours.
struct OnTerminal {
    profiler: Running,
    master: File,
    directory: tempfile::TempDir,
}

impl OnTerminal {
    fn start(is_read: bool, shell_command: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let size = Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
        let terminal = openpty(&size, None).unwrap();
        for end in [&terminal.master, &terminal.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        if !is_read {
            // Writes now wait, as they do once the terminal's buffer is full.
            tcflow(&terminal.slave, FlowArg::TCOOFF).unwrap();
        }
        let end = || OwnedFd::try_clone(&terminal.slave).unwrap();
        let mut command = Command::new("setsid");
        command.args(["--ctty", "sh", "-c", shell_command, BINARY]).current_dir(&directory);
        command
            .env("TERM", "xterm")
            .env_remove("SUDO_UID")
            .stdin(end())
            .stdout(end())
            .stderr(end());
        Self {
            profiler: Running::start_as_is(&mut command),
            master: terminal.master.into(),
            directory,
        }
    }

    fn wait_for_view(&mut self) {
        let mut shown = Vec::new();
        while !String::from_utf8_lossy(&shown).contains("quit") {
            let mut chunk = [0; 4096];
            let length = self.master.read(&mut chunk).unwrap();
            shown.extend(&chunk[..length]);
        }
    }
}

fn wait_for_end(mut profiler: Running) -> Option<i32> {
    wait_until("the profiler has ended", || profiler.has_ended());
    profiler.finish().status.code()
}

#[test]
fn a_terminal_or_a_pipe_that_nobody_reads_holds_up_no_run() {
    let Some(_alone) = live() else { return };
    let timed = OnTerminal::start(false, "exec $0 -v --duration 0.5 -o run.json -- sleep 60");
    let stopped = OnTerminal::start(false, "exec $0 -- sh -c 'touch started; sleep 60'");

    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    nix::unistd::mkfifo(&path("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let mut options = File::options();
    options.read(true).write(true).custom_flags(OFlag::O_NONBLOCK.bits());
    let mut full = options.open(path("pipe")).unwrap();
    while full.write(&[0; 4096]).is_ok() {}
    let flags = "--duration 0.5 --journal pipe -o run.json -- sleep 60";
    let journaled = Running::start(c2c_live().current_dir(&directory).args(flags.split(' ')));

    wait_until("its command runs", || stopped.directory.path().join("started").exists());
    stopped.profiler.signal(Signal::SIGTERM);
    for (run, file) in [(timed, "run.json"), (stopped, "c2c-live.json")] {
        assert_eq!(wait_for_end(run.profiler), Some(0));
        assert!(is_snapshot(&run.directory.path().join(file)), "{file}");
    }
    assert_eq!(wait_for_end(journaled), Some(1), "its journal is cut off");
    assert!(is_snapshot(&path("run.json")));
}

#[test]
fn closing_the_terminal_loses_no_file_and_ends_no_run_that_ignores_sighup() {
    let Some(_alone) = live() else { return };
    for (prefix, is_cut_short) in [("", true), ("trap '' HUP;", false)] {
        let command = "sh -c 'echo noise; until [ -e closed ]; do sleep 0.1; done; sleep 0.5'";
        let mut run =
            OnTerminal::start(true, &format!("{prefix} exec $0 -o run.json -- {command}"));
        run.wait_for_view();
        drop(run.master);
        if !is_cut_short {
            fs::write(run.directory.path().join("closed"), "").unwrap();
        }
        assert_eq!(wait_for_end(run.profiler), Some(0), "{prefix}");
        let saved = fs::read_to_string(run.directory.path().join("run.json")).unwrap();
        assert_eq!(saved.contains("cut short"), is_cut_short, "{prefix}");
    }
}

#[test]
fn the_view_keeps_both_ends_of_a_commands_output_and_says_what_it_dropped() {
    let Some(_alone) = live() else { return };
    // No file may grow beyond 512 KB, as on a disk that is nearly full.
    let command = "sh -ec 'echo FI\"\"RST; head -c 30000000 /dev/zero; echo LA\"\"ST >/dev/stderr'";
    let mut run = OnTerminal::start(true, &format!("ulimit -f 1024; exec $0 -- {command}"));
    let mut shown = Vec::new();
    // The read fails once the last process has closed the terminal.
    _ = run.master.read_to_end(&mut shown);
    assert_eq!(wait_for_end(run.profiler), Some(0));
    let text = String::from_utf8_lossy(&shown).replace('\0', "");
    let dropped = format!("{} bytes of the command's output were dropped", 30_000_011 - (2 << 20));
    assert!(["FIRST", "LAST", &dropped].iter().all(|it| text.contains(it)), "{text}");
    assert!(shown.len() < 3 << 20);
}
