//! The verifier gives up after a million instructions, and each kernel counts them differently.

use std::fs;
use std::process::Command;

use super::{kernel, require_guest};
use crate::support::patient::PatientRun;
use crate::support::running::Running;

/// It leaves room for kernels that we have not met.
const MAX_INSTRUCTIONS: u64 = 250_000;

#[test]
#[ignore = "runs in the guest"]
fn the_largest_programs_are_far_within_its_limit() {
    require_guest();
    let target = Running::start(Command::new("sleep").arg("600"));
    let pid = target.pid().to_string();
    let run = PatientRun::start(|run| run.args(["--json", "--call-graph=dwarf", "-p", &pid]));
    run.wait_until_attached();
    let files = fs::read_dir(format!("/proc/{}/fdinfo", run.profiler.pid())).unwrap();
    let details: String = files.flat_map(|file| fs::read_to_string(file?.path())).collect();
    let counts = details.lines().filter_map(|line| line.strip_prefix("verified_insns:"));
    let most = counts.map(|count| count.trim().parse::<u64>().unwrap()).max();
    println!("at most {most:?} instructions");
    // Linux tells from 5.16 on.
    assert!(most.map_or(kernel() < [5, 16], |most| most < MAX_INSTRUCTIONS));
}
