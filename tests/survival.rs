//! A live run under strain: churn, signals, rivals and hostile names.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal;
use procfs::process::Process;
use procfs::{Current, LoadAverage};
use serde_json::Value;

use crate::support::patient::Until;
use crate::support::running::{Running, compile, wait_until};
use crate::support::{BINARY, c2c_live, json, live, stderr, stdout, succeed};
use crate::targets::{attach, counters};
use crate::verdicts::items;

#[test]
fn threads_and_processes_by_the_thousand_leak_no_descriptor() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let target = Running::start(Command::new(compile("churn", &[], directory.path())).arg("60"));
    // A busy host is slow to wake an idle CPU, and threads this short would never meet.
    let _awake = [(); 2].map(|()| {
        Running::start(Command::new("chrt").args(["--idle", "0", "md5sum", "/dev/zero"]))
    });
    // A child that is older than the profiler may end before it is named, so none runs meanwhile.
    target.signal(Signal::SIGSTOP);
    // The CPU budget grows with the rate. An unoptimised build would use up the default one, and
    // then set no watchpoints and read the kernel's records too seldom to see every fork.
    let run = attach(&target, &["--json", "-F", "4000"]);
    run.profiler.wait_until_sampling();
    target.signal(Signal::SIGCONT);
    // The fewest of several looks, since a window may be open at any one.
    let descriptors = || {
        let look = |_| {
            sleep(Duration::from_millis(100));
            run.profiler.descriptors().len()
        };
        (0..10).map(look).min().unwrap()
    };
    let (_, early, _, late) = (descriptors(), descriptors(), descriptors(), descriptors());
    assert!(late <= early + 2, "{early} descriptors became {late}");
    let snapshot = run.json(Until::Confirmed);
    let worst = &snapshot["findings"][0];
    assert_eq!(
        (&worst["object"], &worst["verdict"]),
        (&"tally".into(), &"false-sharing".into()),
        "{worst:#}"
    );
    // Between an exec and its first mapping, a process has only its name.
    let is_named = |it: &Value| it["path"].as_str().unwrap().ends_with("churn");
    let (executables, notes) = (&snapshot["executables"], &snapshot["notes"]);
    assert!(items(executables).all(is_named), "{executables}\n{notes}");
}

#[test]
fn code_replaced_at_one_address_gets_its_own_recipe_and_name() {
    let Some(_alone) = live() else { return };
    let directories = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let library = |index: usize, name, at| {
        compile("swapper", &["-shared", "-fPIC", name, at], directories[index].path())
    };
    let libraries = [library(0, "-DNAME=older", "-DAT=8"), library(1, "-DNAME=newer", "-DAT=32")];
    let program = compile("swapper", &[], directories[2].path());
    let output = c2c_live().args(["--json", "--"]).arg(program).args(libraries).output().unwrap();
    assert_eq!(stderr(&output).lines().collect::<BTreeSet<_>>().len(), 1, "not at one address");

    let snapshot: Value = serde_json::from_slice(&output.stdout).unwrap();
    let seen = items(&snapshot["lines"][0]["accesses"])
        .map(|it| (it["offset"].as_u64().unwrap(), it["symbol"].as_str().unwrap()));
    assert_eq!(
        seen.collect::<BTreeSet<_>>(),
        [(8, "older"), (16, "older"), (32, "newer"), (40, "newer")].into()
    );
}

#[test]
fn a_reused_pid_in_a_pid_namespace_is_a_new_process() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let other = compile("debugger", &["-DTAKEN=0"], directory.path());
    // ns_last_pid belongs to the new namespace.
    let script = "for program in \"$0\" \"$1\"; do echo 999 > /proc/sys/kernel/ns_last_pid; \"$program\" 3; done";
    let mut command = Command::new("unshare");
    command.args(["--pid", "--fork", "--mount-proc", BINARY, "--json", "--", "sh", "-c", script]);
    let snapshot =
        json(command.arg(&counters().command_line(0.0)[0]).arg(other).env_remove("SUDO_UID"));
    let accesses = items(&snapshot["lines"])
        .flat_map(|line| items(&line["accesses"]).map(move |it| (line, it)));
    let seen: BTreeSet<_> = accesses
        .filter(|(_, it)| it["pid"] == 1000 && it["kind"] == "rmw")
        .map(|(line, it)| {
            (line["object"].as_str().unwrap_or("?"), it["symbol"].as_str().unwrap_or("?"))
        })
        .collect();
    assert_eq!(
        seen,
        [("stats", "receive_packets"), ("stats", "send_packets"), ("tally", "count")].into()
    );
}

#[test]
fn a_low_descriptor_limit_is_raised_or_named() {
    let Some(_alone) = live() else { return };
    let limited = |limit: &str, command: &str| {
        let script = format!("ulimit {limit}; exec \"$0\" --stdio -- {command}");
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &script, BINARY])
            .arg(&counters().command_line(0.0)[0])
            .env_remove("SUDO_UID");
        shell.output().unwrap()
    };
    assert!(stdout(&limited("-Sn 20", "sh -c 'ulimit -Sn'")).starts_with("20\n"));
    assert!(stderr(&limited("-n 20", "true")).contains("ulimit -n"));
    let enough = 64 + 8 * std::thread::available_parallelism().unwrap().get();
    assert!(stdout(&limited(&format!("-n {enough}"), "\"$1\" 3")).contains("1. false sharing"));
}

#[test]
fn in_a_crowd_the_profiler_gains_priority_and_its_command_does_not() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let mut meter = Command::new(compile("meter", &[], directory.path()));
    let threads = 2000;
    let crowd = Running::start(meter.args([&threads.to_string(), "0"]).stdin(Stdio::piped()));
    wait_until("the crowd runs", || LoadAverage::current().unwrap().cur as usize >= threads);
    let script = "cut -d' ' -f19 /proc/$$/stat /proc/$PPID/stat";
    let output = c2c_live().args(["--stdio", "--", "sh", "-c", script]).output().unwrap();
    let niceness: Vec<i64> = stdout(&output).lines().map_while(|it| it.parse().ok()).collect();
    let usual = Process::new(crowd.pid() as i32).unwrap().stat().unwrap().nice;
    assert!(niceness[0] == usual && niceness[1] < usual, "{niceness:?}");

    let snapshot = attach(&crowd, &["--json"]).json(Until::Confirmed);
    assert_eq!(snapshot["findings"][0]["object"], "counters", "{snapshot:#}");
}

#[test]
fn a_flood_of_mappings_is_not_followed_and_the_run_says_so() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let mut meter = Command::new(compile("meter", &[], directory.path()));
    let target = Running::start(meter.args(["2", "1", "30000"]).stdin(Stdio::piped()));
    let snapshot = attach(&target, &["--json"]).json(Until::Sampled);
    assert!(snapshot["notes"].to_string().contains("Data was mapped faster"), "{snapshot:#}");
}

/// The ids of the BPF maps and programs that a process holds, as `map_id:` and `prog_id:` lines.
fn bpf_objects(process: &Running) -> Vec<(u32, bool)> {
    let entries = fs::read_dir(format!("/proc/{}/fdinfo", process.pid())).unwrap();
    let text: String =
        entries.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok()).collect();
    let id = |line: &str, prefix| line.strip_prefix(prefix)?.trim().parse().ok();
    text.lines()
        .filter_map(|line| {
            id(line, "map_id:").map(|id| (id, true)).or(id(line, "prog_id:").map(|id| (id, false)))
        })
        .collect()
}

#[test]
fn stopping_or_killing_the_profiler_leaves_nothing_behind() {
    let Some(_alone) = live() else { return };
    let target = Running::start(&mut counters().command(60.0));
    let mut rng = fastrand::Rng::with_seed(7);
    for round in 0..4 {
        let run = attach(&target, &["--json"]);
        let profiler = &run.profiler;
        profiler.wait_until_sampling();
        for _ in 0..5 {
            sleep(Duration::from_micros(rng.u64(..30_000)));
            profiler.signal(Signal::SIGSTOP);
            sleep(Duration::from_millis(20));
            profiler.signal(Signal::SIGCONT);
        }
        let objects = bpf_objects(profiler);
        assert!(objects.iter().any(|it| it.1) && objects.iter().any(|it| !it.1));
        if round == 0 {
            let samples = &run.json(Until::Sampled)["samples"];
            assert!(samples["on_lines"].as_u64() > Some(0) && samples["lost"] == 0);
        } else {
            sleep(Duration::from_micros(rng.u64(..30_000)));
            drop(run);
        }
        // A perf event keeps its program alive, so no event is left either.
        let exists = |&(id, is_map): &(u32, bool)| match is_map {
            true => aya::maps::MapInfo::from_id(id).is_ok(),
            false => aya::programs::loaded_programs().flatten().any(|program| program.id() == id),
        };
        wait_until("the kernel frees the maps and programs", || !objects.iter().any(exists));
    }
    let status = fs::read_to_string(format!("/proc/{}/status", target.pid())).unwrap();
    assert!(
        status.contains("TracerPid:\t0")
            && !status.contains("State:\tT")
            && !status.contains("State:\tZ")
    );
}

#[test]
fn two_copies_at_once_both_reach_the_verdict() {
    let Some(_alone) = live() else { return };
    let target = Running::start(&mut counters().command(60.0));
    let mut runs = [(); 2].map(|()| attach(&target, &["--json"]));
    runs.iter_mut().for_each(|run| run.wait(Until::Confirmed));
    for run in runs {
        assert_eq!(run.json(Until::Confirmed)["findings"][0]["verdict"], "false-sharing");
    }
}

#[test]
fn a_debugger_that_holds_the_debug_registers_costs_only_the_confirmation() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    for (taken, until, verdict) in [
        ("-DTAKEN=2", Until::Confirmed, "false-sharing"),
        ("-DTAKEN=4", Until::Sampled, "unconfirmed"),
    ] {
        let target =
            Running::start(Command::new(compile("debugger", &[taken], directory.path())).arg("60"));
        let snapshot = attach(&target, &["--json", "--source=timer"]).json(until);
        assert_eq!(snapshot["findings"][0]["verdict"], verdict, "{snapshot:#}");
        assert_eq!(
            snapshot["notes"].to_string().contains("debug registers are taken"),
            verdict == "unconfirmed"
        );
    }
}

#[test]
fn a_hostile_program_name_stays_text() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let program = directory.path().join(std::ffi::OsStr::from_bytes(b"\x1b[2J\n\xff\x07) x"));
    succeed(Command::new("cp").arg(&counters().command_line(0.0)[0]).arg(&program));
    let target = Running::start(Command::new(&program).arg("60"));
    for format in ["--stdio", "--json"] {
        let flags = [format, "--coalesce=tid,dso", "--fail-above=100"];
        let output = attach(&target, &flags).output(Until::Confirmed);
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(text.contains("u{1b}[2J") && text.contains("receive_packets"), "{text}");
        assert!(!text.contains(|c: char| c.is_control() && c != '\n') && !text.contains("\\u001b"));
    }
}
