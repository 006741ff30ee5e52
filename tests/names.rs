//! Names and advice in live runs.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Stat;
use serde_json::Value;

use crate::support::patient::{PatientRun, UNTIL_ENDED, Until};
use crate::support::running::{Running, compile, wait_until};
use crate::support::terminal::Terminal;
use crate::support::{BINARY, have_program, live, succeed};
use crate::targets::attach;
use crate::verdicts::{assert_could_see, items, worst_line};

pub fn profile(program: &Path, until: Until) -> Value {
    PatientRun::start(|run| run.args(["--json", "--"]).arg(program).arg(UNTIL_ENDED.to_string()))
        .json(until)
}

pub fn of_accesses<'a>(snapshot: &'a Value, key: &str) -> BTreeSet<&'a str> {
    items(&worst_line(snapshot)["accesses"]).filter_map(|access| access[key].as_str()).collect()
}

#[test]
fn following_the_advice_ends_the_finding() {
    for (pattern, fields, advice) in [
        ("-DWRITERS", &["Pool.head", "Pool.tail"][..], "Give `Pool.tail` its own cache line"),
        ("-DREAD_MOSTLY", &["Config.last_used", "Config.limit"], "Move `Config.last_used`"),
        ("-DARRAY", &["stats[0].hits", "stats[1].hits"], "Pad each element"),
        ("-DVARIABLES", &["Hits.count", "Misses.count"], "Give each its own cache line"),
        ("-DALLOCATIONS", &["Job.done"], "Align each allocation"),
        ("-DONE_COUNTER", &["total"], "Padding will not help"),
    ] {
        let Some(_alone) = live() else { return };
        let directory = tempfile::tempdir().unwrap();
        let build =
            |fix| compile("patterns", &[pattern, fix, "-fno-toplevel-reorder"], directory.path());

        let before = profile(&build("-UFIXED"), Until::Confirmed);
        assert_eq!(Vec::from_iter(of_accesses(&before, "field")), fields, "{before:#}");
        assert!(
            before["findings"][0]["advice"].as_str().unwrap().contains(advice),
            "{:#}",
            before["findings"]
        );
        let after = profile(&build("-DFIXED"), Until::Sampled);
        assert_could_see(pattern, &after);
        assert_eq!(items(&after["findings"]).count(), 0, "{pattern}: {:#}", after["findings"]);
    }
}

#[test]
fn a_binary_that_was_replaced_before_we_came_is_named_from_the_running_one() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let target = Running::start(
        Command::new(compile("patterns", &["-DWRITERS"], directory.path())).arg("60"),
    );
    fs::remove_file(directory.path().join("patterns")).unwrap();
    compile("patterns", &["-DARRAY"], directory.path());
    let snapshot = attach(&target, &["--json"]).json(Until::Confirmed);
    assert_eq!(of_accesses(&snapshot, "field"), ["Pool.head", "Pool.tail"].into());
    assert_eq!(of_accesses(&snapshot, "symbol"), ["first", "second"].into());
}

#[test]
fn a_debug_file_that_keeps_being_truncated_costs_only_names() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let program = compile("patterns", &["-DWRITERS"], directory.path());
    let (debug, sound) = (program.with_extension("debug"), fs::read(&program).unwrap());
    succeed(Command::new("strip").arg(&program));
    let output = std::thread::scope(|scope| {
        let run = scope.spawn(|| profile(&program, Until::Confirmed));
        while !run.is_finished() {
            fs::write(&debug, &sound).unwrap();
            std::thread::sleep(Duration::from_millis(2));
        }
        run.join().unwrap()
    });
    assert!(
        items(&output["lines"][0]["accesses"]).any(|access| access["offset"] == 8),
        "{output:#}"
    );
    assert!(of_accesses(&output, "symbol").is_subset(&["first", "second"].into()));
}

/// The process that reads names for a running profiler.
fn reader(profiler: Pid) -> Pid {
    let mut all = procfs::process::all_processes().unwrap().filter_map(|it| it.ok()?.stat().ok());
    let is_reader =
        |it: &Stat| it.ppid == profiler.as_raw() && it.comm == "c2c-live-names" && it.state != 'Z';
    Pid::from_raw(all.find(is_reader).unwrap().pid)
}

/// Only the live view keeps that process for longer than a moment.
#[test]
fn the_process_that_reads_names_is_replaced_and_ends_with_us() -> Result<()> {
    let Some(_alone) = live().filter(|_| have_program("tmux")) else { return Ok(()) };
    let directory = tempfile::tempdir()?;
    let path = |name| directory.path().join(name);
    for (name, pattern) in [("earlier", "-DWRITERS"), ("later", "-DVARIABLES")] {
        let flags = [pattern, "-fno-toplevel-reorder"];
        fs::rename(compile("patterns", &flags, directory.path()), path(name))?;
    }
    let job = "echo $PPID > profiler; echo $$ > target\nuntil [ -e go ]; do ./earlier 1; done; exec ./later 30";
    fs::write(path("job"), job)?;
    let terminal = Terminal::open(directory.path(), 120, 40)?;
    terminal.enter(&format!("'{BINARY}' -- sh job"))?;
    terminal.wait_for("Pool.head")?;

    let pid = |name| anyhow::Ok(Pid::from_raw(fs::read_to_string(path(name))?.trim().parse()?));
    let profiler = pid("profiler")?;
    kill(reader(profiler), Signal::SIGKILL)?;
    fs::write(path("go"), "")?;
    terminal.wait_for("Hits.count")?;

    let status = format!("/proc/{}/status", reader(profiler));
    kill(profiler, Signal::SIGKILL)?;
    kill(pid("target")?, Signal::SIGKILL)?;
    wait_until("it ends", || {
        !fs::read_to_string(&status).is_ok_and(|status| !status.contains("zombie"))
    });
    Ok(())
}
