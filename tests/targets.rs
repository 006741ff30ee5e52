//! Choosing a target, and how a run ends.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::patient::{PatientRun, Until};
use crate::support::running::{Running, wait_until};
use crate::support::{c2c_live, have, json, live, stderr, stdout, succeed};
use crate::verdicts::items;
use crate::workloads::{Layout, Program, Workload};

pub const NOBODY: u32 = 65534;

pub fn counters() -> Program {
    Workload::named("counters-c").unwrap().build(Layout::AsWritten).unwrap()
}

pub fn attach(target: &Running, flags: &[&str]) -> PatientRun {
    PatientRun::start(|run| run.args(["-p", &target.pid().to_string()]).args(flags))
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]).arg(&counters().command_line(0.0)[0]);
    command
}

fn executables(snapshot: &Value) -> BTreeSet<&str> {
    let paths = items(&snapshot["executables"]).map(|it| it["path"].as_str().unwrap());
    paths.map(|path| path.rsplit('/').next().unwrap()).collect()
}

#[test]
fn a_pid_covers_present_and_future_descendants_until_they_end() {
    let Some(_alone) = live() else { return };
    let target = Running::start(&mut shell("\"$0\" 3; \"$0\" 3; true"));
    let snapshot = json(c2c_live().args(["--json", "-p", &target.pid().to_string()]));
    let lines = items(&snapshot["lines"]).filter(|line| line["verdict"] == "false-sharing");
    let pids: BTreeSet<_> = lines.map(|line| line["accesses"][0]["pid"].as_u64()).collect();
    assert_eq!(pids.len(), 2, "{snapshot:#}");
    // Both have ended by now.
    assert!(snapshot["lines"].to_string().contains("receive_packets"));
    assert!(target.finish().status.success());
}

#[test]
fn other_processes_are_not_counted_and_an_idle_target_is_not_called_clean() {
    let Some(_alone) = live() else { return };
    let (_other, idle) = (
        Running::start(&mut counters().command(30.0)),
        Running::start(Command::new("sleep").arg("30")),
    );
    let report = succeed(c2c_live().args([
        "--duration=0.3",
        "--source=timer",
        "-p",
        &idle.pid().to_string(),
    ]));
    assert!(report.contains("Samples: 0 timer") && report.contains("Cannot tell"), "{report}");
}

#[test]
fn ids_can_be_given_as_pidof_prints_them() {
    let Some(_alone) = live() else { return };
    let targets = [(); 2].map(|()| Running::start(Command::new("md5sum").arg("/dev/zero")));
    let [first, second] = targets.each_ref().map(Running::pid);
    let ids = [format!("{first} {second}"), first.to_string(), second.to_string()];
    // With quotes around `$(pidof md5sum)`, and without.
    for ids in [&ids[..1], &ids[1..]] {
        let snapshot = json(c2c_live().args(["--json", "--duration=0.2", "-p"]).args(ids));
        let target = snapshot["target"].to_string();
        assert!([first, second].iter().all(|pid| target.contains(&pid.to_string())), "{target}");
    }
}

#[test]
fn comm_narrows_the_target() {
    let Some(_alone) = live() else { return };
    let words = ["sh", "-c", "head -c 50M /dev/zero | md5sum; \"$0\" 0.3"];
    let program = &counters().command_line(0.0)[0];
    let snapshot =
        json(c2c_live().args(["--json", "--comm=counters-c", "--"]).args(words).arg(program));
    assert_eq!(executables(&snapshot), ["counters-c"].into());
}

#[test]
fn a_cgroup_covers_those_below_it() {
    let Some(_alone) = live() else { return };
    let mounts = fs::read_to_string("/proc/mounts").unwrap();
    let mount = mounts
        .lines()
        .find(|line| line.contains(" cgroup2 "))
        .and_then(|line| line.split(' ').nth(1));
    let (true, Some(mount)) = (have(mount.is_some(), "a cgroup2 mount"), mount) else { return };
    let group = format!("{mount}/c2c-live-test-{}", std::process::id());
    fs::create_dir_all(format!("{group}/below")).unwrap();
    let target = Running::start(&mut shell(&format!(
        "echo $$ > {group}/below/cgroup.procs; exec \"$0\" 30"
    )));
    let outside = Running::start(Command::new("md5sum").arg("/dev/zero"));
    let output =
        c2c_live().args(["--json", "--duration=0.5", "--cgroup", &group]).output().unwrap();
    drop((target, outside));
    wait_until("the cgroup is gone", || {
        fs::remove_dir(format!("{group}/below")).and(fs::remove_dir(&group)).is_ok()
    });
    let snapshot =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", stderr(&output)));
    assert_eq!(executables(&snapshot), ["counters-c"].into());
}

#[test]
fn a_commands_failure_is_passed_on_after_the_report_and_json_stays_clean() {
    let Some(_alone) = live() else { return };
    let output =
        c2c_live().args(["--json", "--", "sh", "-c", "echo hello; exit 7"]).output().unwrap();
    assert_eq!((output.status.code(), &*stderr(&output)), (Some(7), "hello\n"));
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["version"], 1);

    let output = c2c_live().args(["--", "sh", "-c", "echo hello; kill -9 $$"]).output().unwrap();
    assert_eq!(output.status.code(), Some(137));
    assert!(stdout(&output).starts_with("hello\nTarget:"));
}

/// `output` returns only once the grandchild has let go of the pipe.
#[test]
fn a_command_that_outlasts_the_run_is_ended_and_has_not_failed() {
    let Some(_alone) = live() else { return };
    let script = "trap 'echo ended; exit 9' TERM; sleep 600 & wait";
    assert!(
        succeed(c2c_live().args(["--duration=0.3", "--", "sh", "-c", script]))
            .starts_with("ended\n")
    );
}

#[test]
fn an_interrupted_run_still_reports_and_leaves_its_target_running() {
    let Some(_alone) = live() else { return };
    let mut target = Running::start(&mut counters().command(120.0));
    for signal in [Signal::SIGHUP, Signal::SIGTERM] {
        let output = attach(&target, &["--json"]).end(Until::Confirmed, signal);
        let snapshot: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(output.status.success());
        assert_eq!(snapshot["findings"][0]["verdict"], "false-sharing");
        assert!(!target.has_ended());
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let Some(_alone) = live() else { return };
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output =
        c2c_live().args(["--", "true"]).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), &*stderr(&output)), (Some(0), ""));
}

pub fn under_sudo() -> Command {
    let mut command = c2c_live();
    command.env("SUDO_UID", NOBODY.to_string()).env("SUDO_GID", NOBODY.to_string());
    command
}

#[test]
fn under_sudo_the_command_and_the_output_file_are_the_callers() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    fs::set_permissions(&directory, fs::Permissions::from_mode(0o777)).unwrap();
    let file = directory.path().join("out.json");
    let printed = succeed(under_sudo().arg("-o").arg(&file).args([
        "--",
        "sh",
        "-c",
        "id -u; id -G; echo $HOME",
    ]));
    let home = nix::unistd::User::from_uid(NOBODY.into()).unwrap().unwrap().dir;
    assert_eq!(printed, format!("{NOBODY}\n{NOBODY}\n{}\n", home.display()));
    assert_eq!(fs::metadata(&file).unwrap().uid(), NOBODY);
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);

    let hidden = under_sudo().args(["--", "no-such-cargo"]).output().unwrap();
    assert!(stderr(&hidden).contains(r#"sudo env "PATH=$PATH""#), "{}", stderr(&hidden));
}
