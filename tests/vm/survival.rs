//! Machines that are not as a developer's is. Emulation has no caches, so nothing here judges
//! contention.

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;

use super::script;
use super::{Module, Setting, require_guest};
use crate::support::{BINARY, c2c_live, json, stderr, stdout};

pub const PARANOID: &str = "/proc/sys/kernel/perf_event_paranoid";
pub const SPIN: [&str; 2] = ["--", "spin"];

pub fn assert_sampled(snapshot: &Value) {
    let samples = &snapshot["samples"];
    assert!(
        samples["total"].as_u64() > Some(20) && samples["on_lines"].as_u64() > Some(0),
        "{samples}"
    );
}

fn snapshot(output: &Output) -> Value {
    assert!(output.status.success(), "{}", stderr(output));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn as_nobody(capabilities: &str) -> Output {
    // Before Linux 5.11, maps count as locked memory.
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -l unlimited; exec /usr/bin/setpriv \"$@\"", "sh"]);
    command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
    command.args(["--inh-caps", capabilities, "--ambient-caps", capabilities]);
    command.args([BINARY, "--json", "--duration", "1"]).args(SPIN).output().unwrap()
}

#[test]
#[ignore = "runs in the guest"]
fn the_timer_and_watchpoints_work_on_this_kernel() {
    const MAX_HITS: u64 = 2 * 4 * 15;
    require_guest();
    let mut command = c2c_live();
    let output = command.args(["-v", "-g", "--json", "--duration=3"]).args(SPIN).output().unwrap();
    assert_sampled(&snapshot(&output));
    let log = stderr(&output);
    let hits = log.lines().filter_map(|line| line.strip_suffix(" hits")?.rsplit(' ').next());
    let most = hits.map(|hits| hits.parse::<u64>().unwrap()).max();
    assert!(most.is_some_and(|most| (1..=MAX_HITS).contains(&most)), "{log}");
}

#[test]
#[ignore = "runs in the guest"]
fn the_whole_machine_and_a_cgroup_cover_processes_that_we_did_not_start() {
    require_guest();
    fs::create_dir("/sys/fs/cgroup/busy").unwrap();
    let mut spinner = Command::new("spin").spawn().unwrap();
    let run = |target: &[&str]| json(c2c_live().args(["--json", "--duration", "1"]).args(target));
    let outside = run(&["--cgroup", "/sys/fs/cgroup/busy"]);
    fs::write("/sys/fs/cgroup/busy/cgroup.procs", spinner.id().to_string()).unwrap();
    let covering = [run(&[]), run(&["--cgroup", "/sys/fs/cgroup/busy"])];
    spinner.kill().and_then(|()| spinner.wait()).unwrap();
    assert_eq!(outside["samples"]["total"], 0);
    for snapshot in covering {
        assert_sampled(&snapshot);
        assert_eq!(snapshot["executables"][0]["path"], "/usr/bin/spin");
    }
}

#[test]
#[ignore = "runs in the guest"]
fn a_cpu_is_sampled_again_after_going_offline() {
    let _pmu = Module::stand_in("");
    let _offline_at_first = Setting::change("/sys/devices/system/cpu/cpu3/online", "0");
    let bursts = script::contended();
    script::write(&bursts);
    let cpus =
        "cd /sys/devices/system/cpu; echo 0 >cpu2/online; echo 1 >cpu2/online; echo 1 >cpu3/online";
    let command = format!("{cpus}; sleep 3; inject {}", script::PATH);
    let snapshot = json(c2c_live().args(["--json", "--", "sh", "-c", &command]));
    assert!(
        script::found(&snapshot) == script::expected(&bursts, false),
        "{}",
        snapshot["hardware_samples"]
    );
}

#[test]
#[ignore = "runs in the guest"]
fn capabilities_do_in_place_of_root() {
    let _paranoid = Setting::change(PARANOID, "2");
    assert_sampled(&snapshot(&as_nobody("+bpf,+perfmon,+ipc_lock,+sys_ptrace")));
    let output = as_nobody("+bpf");
    assert_eq!(output.status.code(), Some(1));
    assert!(stderr(&output).contains("CAP_PERFMON"), "{}", stderr(&output));
}

#[test]
#[ignore = "runs in the guest"]
fn a_restrictive_paranoid_level_is_named_and_does_not_stop_root() {
    let _paranoid = Setting::change(PARANOID, "3");
    let output = as_nobody("+bpf,+perfmon,+ipc_lock,+sys_ptrace");
    assert_eq!(output.status.code(), Some(1));
    assert!(stderr(&output).contains("perf_event_paranoid is 3"), "{}", stderr(&output));
    assert_sampled(&json(c2c_live().args(["--json", "--duration", "1"]).args(SPIN)));
}

#[test]
#[ignore = "runs in the guest"]
fn a_pid_namespace_works_from_inside_and_from_outside() {
    let _pmu = Module::stand_in("");
    let bursts = script::contended();
    script::write(&bursts);
    let unshare = ["unshare", "--pid", "--fork", "--mount-proc"];
    let (ours, inject) = ([BINARY, "--json", "--"], ["inject", script::PATH]);
    for (words, inside) in
        [([&unshare[..], &ours, &inject], true), ([&ours, &unshare, &inject], false)]
    {
        let words = words.concat();
        let snapshot = json(Command::new(words[0]).args(&words[1..]));
        assert!(script::found(&snapshot) == script::expected(&bursts, false), "inside: {inside}");
        let pid = script::rows(&snapshot)[0].1["pid"].as_u64().unwrap();
        assert_eq!(pid < 20, inside, "ids are those of the profiler's own namespace");
    }
}

#[test]
#[ignore = "runs in the guest"]
fn a_busy_program_whose_samples_have_no_address_is_not_called_clean() {
    require_guest();
    let mut command = c2c_live();
    let output = command
        .args(["--duration=3", "--fail-above=5"])
        .args(SPIN)
        .arg("blindly")
        .output()
        .unwrap();
    let report = stdout(&output);
    assert!(report.contains("Cannot tell") && report.contains("have a data address"), "{report}");
    assert_eq!(output.status.code(), Some(1), "{}", stderr(&output));
}

#[test]
#[ignore = "runs in the guest"]
fn ticks_that_the_kernel_skips_count_as_lost() {
    let _limit = Setting::change("/proc/sys/kernel/perf_event_max_sample_rate", "4000");
    let snapshot = json(c2c_live().args(["--json", "--duration=2", "-F4000"]).args(SPIN));
    // QEMU runs one CPU at a time, so each misses most of its ticks.
    assert!(snapshot["samples"]["lost"].as_u64() > Some(1000), "{}", snapshot["samples"]);
    let said = format!("{} {}", snapshot["blind"], snapshot["notes"]);
    assert!(said.contains("throttled"), "{said} {}", snapshot["samples"]);
}
