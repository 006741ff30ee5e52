//! Four CPUs, of which 2 is in `isolcpus` and 3 in `nohz_full`.

use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::hardware::{assert_exact, record};
use super::probe::{pin, spin_on, threads, wait_for_timers};
use super::survival::assert_sampled;
use super::{Module, require_guest, script};
use crate::recordings::scenes::LOCAL_HITM;
use crate::support::running::Running;
use crate::support::{BINARY, c2c_live, json, succeed};

fn end(profiler: Running) -> Value {
    profiler.signal(Signal::SIGINT);
    serde_json::from_slice(&profiler.finish().stdout).unwrap()
}

#[test]
#[ignore = "runs in the guest"]
fn the_whole_machine_leaves_them_alone_unless_they_are_asked_for() {
    require_guest();
    let profiler = Running::start(c2c_live().arg("--json"));
    wait_for_timers(&[0, 1]);
    assert!(end(profiler)["notes"].to_string().contains("Isolated CPUs were left alone"));

    let profiler = Running::start(c2c_live().args(["record", "-C", "1-2", "-o", "-"]));
    wait_for_timers(&[1, 2]);
    assert!(!end(profiler)["notes"].to_string().contains("Isolated"));
}

#[test]
#[ignore = "runs in the guest"]
fn one_is_sampled_only_while_the_target_is_on_it() {
    require_guest();
    let spinner = spin_on("0-1");
    let profiler = Running::start(c2c_live().args(["--json", "-p", &spinner.pid().to_string()]));
    wait_for_timers(&[0, 1]);
    pin(threads(&spinner)[1], "2");
    wait_for_timers(&[0, 1, 2]);
    pin(threads(&spinner)[1], "1");
    wait_for_timers(&[0, 1]);
    assert_sampled(&end(profiler));
}

#[test]
#[ignore = "runs in the guest"]
fn a_command_keeps_the_cpus_that_the_profiler_gave_up() {
    require_guest();
    let script = "grep -h Cpus_allowed_list /proc/$$/status /proc/$PPID/status";
    let mut command = Command::new("taskset");
    command.args(["-c", "0-3", BINARY, "--", "sh", "-c", script]);
    let printed = succeed(&mut command);
    assert!(printed.starts_with("Cpus_allowed_list:\t0-3\nCpus_allowed_list:\t0-1\n"), "{printed}");
}

/// `time` stays on the ordinary CPUs, so that they are sampled throughout.
#[test]
#[ignore = "runs in the guest"]
fn hardware_events_have_no_frequency_and_name_a_brief_program_that_starts_on_one() {
    let _pmu = Module::stand_in("fixed=1");
    let mut bursts = script::contended();
    bursts.iter_mut().for_each(|burst| burst.cpu %= 2);
    assert_exact(&record("--source hardware time taskset -c 3", &bursts), &bursts, false);
}

/// The high rate lifts the profiler's CPU ceiling, at which it would not read /proc. The emulator
/// charges it for the turns of the other CPUs too.
#[test]
#[ignore = "runs in the guest"]
fn the_whole_machine_names_a_program_that_starts_on_one_and_works_on_another() {
    let _pmu = Module::stand_in("fixed=1");
    let row = format!("0 0 0 0 {LOCAL_HITM:x} 90 1");
    let script = format!("yes {row} | timeout 4 taskset -c 3 inject /proc/self/fd/0; true");
    let flags = ["record", "-o", "-", "--source=hardware", "-F", "40000", "--", "-a"];
    let found = script::found(&json(c2c_live().args(flags).args(["sh", "-c", &script])));
    assert!(found.keys().any(|(_, _, function, _)| function == "reader"), "{found:?}");
}
