//! The agent on the whole machine. Emulation has no caches, so nothing here judges contention.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::probe::{timed_cpus, wait_for_timers};
use super::survival::PARANOID;
use super::{Module, Setting, require_guest, script};
use crate::support::agent::Agent;
use crate::support::running::Running;
use crate::support::succeed;

pub const PROFILED: &str = "c2c_profiled_cpu_seconds_total";
pub const SPIN: &str = "executable=\"/usr/bin/spin\"";
pub const CAP_SYS_ADMIN: u64 = 1 << 21;

fn spin_in(cgroup: &Path) -> Running {
    fs::create_dir_all(cgroup).unwrap();
    let script = "echo $$ >\"$0\"/cgroup.procs; exec spin";
    Running::start(Command::new("sh").args(["-c", script]).arg(cgroup))
}

fn cgroup(path: &str) -> PathBuf {
    Path::new("/sys/fs/cgroup").join(path)
}

#[test]
#[ignore = "runs in the guest"]
fn the_whole_machine_is_told_apart_by_container_pod_and_unit_and_is_left_alone_in_a_rest() {
    let _paranoid = Setting::change(PARANOID, "2");
    let (id, uid) = ("5e".repeat(32), "1b2c3d4e-0000-4a5b-8c7d-9e0f1a2b3c4d");
    let pod = format!("kubepods.slice/kubepods-burstable-pod{}.slice", uid.replace('-', "_"));
    // It starts first, or the spinners would leave it little of the emulator's one thread.
    let agent = Agent::start(|agent| agent.arg("--duty=40"));
    let _in_a_pod = spin_in(&cgroup(&format!("{pod}/cri-containerd-{id}.scope")));
    let _in_a_unit = spin_in(&cgroup("system.slice/shop.service"));
    let (container, pod) = (format!("container=\"{id}\""), format!("pod=\"{uid}\""));
    let metrics = agent.server.wait_for("both workloads", |it| {
        it.sum(PROFILED, &[SPIN, &container, &pod]) > 0.0
            && it.sum(PROFILED, &[&format!("{{{SPIN},unit=\"shop.service\"}}")]) > 0.0
    });
    assert_eq!(metrics.sum("c2c_blind_seconds_total", &["failed"]), 0.0);
    assert_eq!(agent.capabilities() & CAP_SYS_ADMIN, 0);
    wait_for_timers(&[0, 1, 2, 3]);
    wait_for_timers(&[]);
    drop(agent);
    assert!(timed_cpus().is_empty());
}

#[test]
#[ignore = "runs in the guest"]
fn a_cgroup_that_goes_is_blind_time_and_is_found_again_under_debians_paranoia() {
    let _paranoid = Setting::change(PARANOID, "3");
    let path = cgroup("restarted.service");
    fs::create_dir(&path).unwrap();
    let agent = Agent::start(|agent| agent.args(["--duty=100", "--cgroup"]).arg(&path));
    fs::remove_dir(&path).unwrap();
    agent.server.wait_for("a failure", |it| it.sum("c2c_blind_seconds_total", &["failed"]) > 0.0);
    assert!(agent.server.snapshot()["notes"].to_string().contains("is not a cgroup"));
    let _spinner = spin_in(&path);
    agent.server.wait_for("its new process", |it| it.sum(PROFILED, &[SPIN]) > 0.0);
}

#[test]
#[ignore = "runs in the guest"]
fn hardware_events_come_back_after_a_rest_and_no_physical_address_is_served() {
    require_guest();
    let _pmu = Module::stand_in("");
    script::write(&script::contended());
    let agent = Agent::start(|agent| agent.arg("--duty=100"));
    agent.server.wait_for_more_spells(1);
    agent.server.wait_for("injected HITMs", |_| {
        succeed(Command::new("inject").arg(script::PATH));
        !script::rows(&agent.server.snapshot()).is_empty()
    });
    let snapshot = agent.server.snapshot();
    assert!(
        script::rows(&snapshot).iter().all(|(_, row)| row["hardware"]["physical"][0].is_null())
    );
    assert!(snapshot["topology"]["nodes"][0]["memory"][0].is_null(), "{}", snapshot["topology"]);
}
