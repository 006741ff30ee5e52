//! `--fail-above`, `--accept` and `diff` on real runs.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Output};

use anyhow::Result;
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::snapshots::assert_follows_schema;
use crate::support::patient::{PatientRun, UNTIL_ENDED, Until};
use crate::support::running::{Running, compile};
use crate::support::{c2c_live, live, stderr, succeed};
use crate::workloads::{Layout, Workload};

fn workload(name: &str, layout: Layout) -> Result<Vec<OsString>> {
    Ok(Workload::named(name)?.build(layout)?.command_line(UNTIL_ENDED))
}

/// It attaches, since a gate that is stopped before its command has ended passes nothing.
fn gate(directory: &Path, flags: &str, words: Vec<OsString>, until: Until) -> Output {
    let target = Running::start(Command::new(&words[0]).args(&words[1..]));
    let flags = ["--fail-above", "5"].into_iter().chain(flags.split_whitespace());
    PatientRun::start(|run| {
        run.current_dir(directory).args(flags).args(["-p", &target.pid().to_string()])
    })
    .output(until)
}

#[track_caller]
fn assert_ends(output: Output, status: i32, words: &[&str]) {
    let said = stderr(&output);
    assert_eq!(output.status.code(), Some(status), "{said}");
    assert!(words.iter().all(|word| said.contains(word)), "no {words:?} in:\n{said}");
}

#[test]
fn a_bug_is_found_accepted_fixed_and_compared() -> Result<()> {
    let Some(_alone) = live() else { return Ok(()) };
    let directory = tempfile::tempdir()?;
    let gate = |flags, words, until| gate(directory.path(), flags, words, until);
    // Each build goes under a name of the test's choosing.
    let installed = |name, layout, file: &str| -> Result<_> {
        let mut words = workload(name, layout)?;
        succeed(Command::new("cp").arg(&words[0]).arg(directory.path().join(file)));
        words[0] = directory.path().join(file).into();
        Ok(words)
    };
    let bug = installed("counters-c", Layout::AsWritten, "bench-3f2a9c1d07be55e0")?;
    assert_ends(
        gate("-o before.json", bug, Until::Confirmed),
        3,
        &["FAILED", "stats", "receive_packets"],
    );
    assert_follows_schema(&directory.path().join("before.json"));

    // The same source, with another hash and at other addresses.
    let rebuilt = installed("counters-pie", Layout::AsWritten, "bench-77aa9c1d07be0001")?;
    assert_ends(
        gate("--accept before.json", rebuilt, Until::Confirmed),
        0,
        &["passed", "accepted"],
    );
    let another = installed("four-bytes", Layout::AsWritten, "bench-0123456789abcdef")?;
    assert_ends(gate("--accept before.json", another, Until::Confirmed), 3, &["states"]);
    let elsewhere = installed("counters-c", Layout::AsWritten, "server")?;
    assert_ends(
        gate("--accept before.json -o server.json", elsewhere, Until::Confirmed),
        3,
        &["only in another executable"],
    );
    let mut diff = c2c_live();
    diff.current_dir(&directory).args(["diff", "before.json", "server.json", "--fail-above=5"]);
    assert_ends(diff.output()?, 3, &["FAILED"]);

    let fixed = installed("counters-c", Layout::Padded, "bench-fedcba9876543210")?;
    assert_ends(gate("-o after.json", fixed, Until::Sampled), 0, &["passed"]);
    let diff =
        succeed(c2c_live().current_dir(&directory).args(["diff", "before.json", "after.json"]));
    let fixed = diff.split_once("\nFixed\n").map(|(_, rest)| rest.lines().next().unwrap());
    assert!(fixed.is_some_and(|row| row.contains("false sharing: stats")), "{diff}");
    Ok(())
}

#[test]
fn true_sharing_passes_and_a_blind_run_does_not() -> Result<()> {
    let Some(_alone) = live() else { return Ok(()) };
    let gate = |words, until| gate(Path::new("."), "", words, until);
    assert_ends(
        gate(workload("one-counter", Layout::AsWritten)?, Until::Confirmed),
        0,
        &["passed"],
    );
    assert_ends(
        gate(workload("one-cpu", Layout::AsWritten)?, Until::Sampled),
        1,
        &["cannot judge"],
    );
    let brief = c2c_live().args(["--fail-above", "5", "--", "true"]).output()?;
    assert_ends(brief, 1, &["cannot judge", "samples"]);
    Ok(())
}

#[test]
fn a_run_that_a_signal_cuts_short_is_not_passed_then_or_later() -> Result<()> {
    let Some(_alone) = live() else { return Ok(()) };
    let directory = tempfile::tempdir()?;
    let (clean, saved) =
        (workload("counters-c", Layout::Padded)?, directory.path().join("run.json"));
    let start = |add_target: &dyn Fn(&mut Command) -> &mut Command| {
        let mut run =
            PatientRun::start(|run| add_target(run.args(["--fail-above=5", "-o"]).arg(&saved)));
        run.wait(Until::Sampled);
        run
    };
    let cannot_judge = &["cannot judge", "cut short"];

    let run = start(&|run| run.arg("--").args(&clean));
    let journal = std::fs::hard_link(run.journal(), directory.path().join("run.c2c"));
    assert_ends(journal.map(|()| run.end(Until::Sampled, Signal::SIGTERM))?, 1, cannot_judge);
    for file in ["run.json", "run.c2c"] {
        let mut later = c2c_live();
        later.current_dir(&directory).args(["report", "--fail-above=5", "-i", file]);
        assert_ends(later.output()?, 1, cannot_judge);
    }

    let target = Running::start(Command::new(&clean[0]).args(&clean[1..]));
    let attach = || start(&|run| run.args(["--duration=60", "-p", &target.pid().to_string()]));
    assert_ends(attach().end(Until::Sampled, Signal::SIGINT), 1, cannot_judge);
    let run = attach();
    target.signal(Signal::SIGKILL);
    assert_ends(run.finish(), 1, cannot_judge);

    let mut killed = c2c_live();
    killed.args(["--fail-above=5", "--", "timeout", "--foreground", "--preserve-status", "0.5"]);
    assert_ends(killed.args(&clean).output()?, 143, cannot_judge);
    Ok(())
}

#[test]
fn a_busy_neighbour_in_the_process_tree_dilutes_nothing() -> Result<()> {
    let Some(_alone) = live() else { return Ok(()) };
    let mut script = OsString::new();
    for (name, seconds) in [("sort", "10"), ("counters-c", "2.5")] {
        script.push(format!("'{}' {seconds};", workload(name, Layout::AsWritten)?[0].display()));
    }
    // At most a fifth of the tree's time is the guilty program's.
    let mut command = c2c_live();
    command.args(["--fail-above", "25", "--", "sh", "-c"]).arg(script);
    assert_ends(command.output()?, 3, &["sort: 0.0% false sharing", "stats"]);
    Ok(())
}

#[test]
fn programs_too_brief_to_be_judged_do_not_hide_behind_a_clean_one() -> Result<()> {
    let Some(_alone) = live() else { return Ok(()) };
    let directory = tempfile::tempdir()?;
    let [clean, guilty] = [Layout::Padded, Layout::AsWritten].map(|it| workload("counters-c", it));
    let script = "\"$0\" 1.5; for n in $(seq 20); do cp \"$1\" test$n; ./test$n 0.15; done";
    let mut command = c2c_live();
    command.current_dir(&directory).args(["--fail-above", "5", "--", "sh", "-c", script]);
    let output = command.args([&clean?[0], &guilty?[0]]).output()?;
    // It is blind if a busy host kept the threads apart, but it never passes.
    let said = stderr(&output);
    assert!(said.contains("FAILED") || said.contains("cannot judge"), "{said}");
    Ok(())
}

#[test]
fn accepting_one_pair_of_locks_does_not_accept_another() -> Result<()> {
    let Some(_alone) = live() else { return Ok(()) };
    let directories = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [known, other] = [(0, "-UOTHER"), (1, "-DOTHER")]
        .map(|(index, flag)| compile("locks", &[flag], directories[index].path()));
    let gate = |flags, program: &Path| {
        let words = vec![program.into(), UNTIL_ENDED.to_string().into()];
        gate(directories[0].path(), flags, words, Until::Confirmed)
    };
    assert_ends(gate("-o known.json", &known), 3, &["FAILED"]);
    assert_ends(gate("--accept known.json -o again.json", &known), 0, &["accepted"]);
    assert_ends(gate("--accept known.json -o other.json", &other), 3, &["FAILED"]);
    let [known, again, other] = ["known", "again", "other"].map(|name| {
        let saved = std::fs::read(directories[0].path().join(name).with_extension("json"));
        serde_json::from_slice::<Value>(&saved.unwrap()).unwrap()["findings"][0]["id"].clone()
    });
    assert!(known.is_string() && known == again && known != other, "{known} {again} {other}");
    Ok(())
}

#[test]
fn bad_flags_are_refused_before_the_command_runs() -> Result<()> {
    let directory = tempfile::tempdir()?;
    std::fs::write(directory.path().join("report.txt"), "Findings\n")?;
    for (flags, status, words) in [
        ("--fail-above 101", 2, "0 to 100"),
        ("--fail-above NaN", 2, "0 to 100"),
        ("--accept report.txt", 2, "--fail-above"),
        ("--fail-above 5 --accept report.txt", 1, "not a snapshot"),
        ("--fail-above 5 --accept missing.json", 1, "missing.json"),
        ("--fail-above 5 --source hardware", 1, "share of CPU time"),
    ] {
        let mut command = c2c_live();
        command.current_dir(&directory).args(flags.split(' ')).args(["--", "touch", "ran"]);
        assert_ends(command.output()?, status, &[words]);
        assert!(!directory.path().join("ran").exists());
    }
    Ok(())
}
