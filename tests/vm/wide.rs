//! A machine with 64 CPUs.

use nix::sys::signal::Signal;

use super::probe::{footprint, pin, spin_on, threads, wait_for_timers};
use super::require_guest;
use super::survival::assert_sampled;
use crate::support::c2c_live;
use crate::support::running::Running;

#[test]
#[ignore = "runs in the guest"]
fn the_whole_machine_takes_a_few_descriptors_and_a_megabyte_for_each_cpu() {
    require_guest();
    let footprint = footprint(64);
    assert!(footprint.descriptors < 64 + 64 && footprint.megabytes < 100, "{footprint:?}");
}

#[test]
#[ignore = "runs in the guest"]
fn only_the_targets_cpus_are_sampled_wherever_it_moves() {
    require_guest();
    let spinner = spin_on("3,40");
    let profiler = Running::start(c2c_live().args(["--json", "-p", &spinner.pid().to_string()]));
    wait_for_timers(&[3, 40]);
    pin(threads(&spinner)[1], "61");
    wait_for_timers(&[3, 40, 61]);
    pin(threads(&spinner)[0], "7");
    wait_for_timers(&[7, 61]);
    profiler.signal(Signal::SIGINT);
    assert_sampled(&serde_json::from_slice(&profiler.finish().stdout).unwrap());
}
