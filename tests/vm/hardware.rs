//! Samples injected into the stand-in PMU must come out exactly.

use std::process::Command;

use serde_json::{Value, json};

use super::script::{self, Burst, KERNEL_SITE};
use super::{Module, kernel};
use crate::recordings::figures::{Figures, our_report, perf_report};
use crate::recordings::scenes::{L1_HIT, LOCAL_HITM, NO_ACCESS, STORE_HIT};
use crate::support::{c2c_live, json, succeed};

/// A journal of the run has to give the same snapshot.
pub fn record(flags: &str, bursts: &[Burst]) -> Value {
    script::write(bursts);
    let journal = tempfile::NamedTempFile::new().unwrap();
    let mut command = c2c_live();
    command.args(["record", "-o", "-", "--journal"]).arg(journal.path());
    let snapshot = json(command.args(flags.split_whitespace()).args(["inject", script::PATH]));
    let replayed = json(c2c_live().args(["report", "--json", "-i"]).arg(journal.path()));
    assert!(replayed == snapshot, "the journal of `record {flags}` gives another snapshot");
    snapshot
}

pub fn assert_exact(snapshot: &Value, bursts: &[Burst], stacks: bool) {
    let (found, expected) = (script::found(snapshot), script::expected(bursts, stacks));
    let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
    assert_eq!((difference, found.len()), (None, expected.len()), "{}", snapshot["notes"]);
    let total: u64 = bursts.iter().map(|burst| burst.count).sum();
    assert_eq!(snapshot["hardware_samples"]["on_lines"], total);
    assert_eq!(snapshot["hardware_samples"]["lost"], 0);
}

fn assert_pages_are_on_their_nodes(snapshot: &Value) {
    let nodes = snapshot["topology"]["nodes"].as_array().unwrap();
    assert_eq!(json!([nodes[0]["cpus"], nodes[1]["cpus"]]), json!([[0, 1], [2, 3]]));
    for (offset, access) in script::rows(snapshot) {
        let physical = script::address(&access["hardware"]["physical"][0]);
        let memory = &nodes[offset as usize / 4096 % 2]["memory"][0];
        assert!(
            (script::address(&memory["start"])..script::address(&memory["end"]))
                .contains(&physical)
        );
    }
}

#[test]
#[ignore = "runs in the guest"]
fn intel_beside_the_timer() {
    let _pmu = Module::stand_in("");
    let bursts = script::contended();
    let snapshot = record("", &bursts);
    assert_exact(&snapshot, &bursts, false);
    assert_eq!(snapshot["sources"][0], "timer");
    assert_eq!(snapshot["sources"].as_array().unwrap().last().unwrap(), "pebs");
    // Older kernels look physical addresses up only after BPF has had the sample.
    if kernel() > [6, 1] {
        assert_pages_are_on_their_nodes(&snapshot);
    }
}

#[test]
#[ignore = "runs in the guest"]
fn intel_with_the_aux_leader_and_stacks() {
    let _pmu = Module::stand_in("aux=1");
    let bursts = script::contended();
    assert_exact(&record("--source hardware -g", &bursts), &bursts, true);
}

#[test]
#[ignore = "runs in the guest"]
fn ibs_on_the_whole_machine_and_two_nodes() {
    let _pmu = Module::stand_in("ibs=1");
    let bursts = script::contended();
    let others = [
        Burst { offset: -1, data_src: NO_ACCESS, count: 500, ..Burst::default() },
        Burst { offset: -1, data_src: L1_HIT, count: 7, ..Burst::default() },
        Burst { site: KERNEL_SITE, data_src: LOCAL_HITM, count: 11, ..Burst::default() },
    ];
    let snapshot = record("--source hardware -u -- -a -g", &[&bursts[..], &others].concat());
    if kernel() < [6, 1] {
        let why = snapshot["blind"].to_string();
        return assert!(why.contains("Linux 6.1") && !why.contains("VM"), "{why}");
    }
    assert_exact(&snapshot, &bursts, true);
    assert_pages_are_on_their_nodes(&snapshot);
    assert_eq!(snapshot["sources"], json!(["ibs"]));
    assert_eq!([&snapshot["hardware"]["noparse"], &snapshot["hardware"]["ld_noadrs"]], [500, 7]);
}

#[test]
#[ignore = "runs in the guest"]
fn flags_choose_events_latencies_modes_and_cpus() {
    let _pmu = Module::stand_in("");
    let wanted = Burst {
        cpu: 1,
        site: KERNEL_SITE,
        data_src: LOCAL_HITM,
        cycles: 200,
        count: 1,
        ..Burst::default()
    };
    let bursts = [
        wanted,
        Burst { cpu: 2, count: 2, ..wanted },
        Burst { site: 0, count: 4, ..wanted },
        Burst { cycles: 199, count: 8, ..wanted },
        Burst { data_src: STORE_HIT, count: 16, ..wanted },
    ];
    let snapshot = record("--source hardware -C 0-1 -k -l 200 -e ldlat-loads", &bursts);
    assert_eq!(snapshot["hardware"]["records"], 1);
    assert_eq!(snapshot["events"], json!(["cpu/mem-loads,ldlat=200/pp"]));
}

#[test]
#[ignore = "runs in the guest"]
fn samples_without_addresses_are_not_a_clean_result() {
    let _pmu = Module::stand_in("");
    let bursts =
        [Burst { offset: -1, data_src: NO_ACCESS, cycles: 50, count: 500, ..Burst::default() }];
    assert!(
        record("--source hardware", &bursts)["blind"].to_string().contains("no data addresses")
    );
    let snapshot = record("", &bursts);
    assert!(snapshot["notes"].to_string().contains("no data addresses"));
    assert!(snapshot["hardware"].is_null() && !snapshot["sources"].to_string().contains("pebs"));
}

#[test]
#[ignore = "runs in the guest"]
fn heavy_throttling_is_counted_and_is_not_a_clean_result() {
    let _pmu = Module::stand_in("throttle=1 aux=1");
    let bursts = [Burst { data_src: L1_HIT, cycles: 50, count: 1000, ..Burst::default() }; 300];
    let _limit = super::Setting::change("/proc/sys/kernel/perf_event_max_sample_rate", "1000");
    let snapshot = record("--source hardware", &bursts);
    let samples = &snapshot["hardware_samples"];
    assert!(snapshot["blind"].to_string().contains("throttled"), "{samples}");
    assert!(samples["lost"].as_u64() > Some(0), "{samples}");
}

#[test]
#[ignore = "runs in the guest"]
fn what_perf_records_is_reported_as_perf_reports_it() {
    let _pmu = Module::stand_in("");
    let bursts = script::contended();
    script::write(&bursts);
    succeed(Command::new("perf").args([
        "c2c",
        "record",
        "--",
        "-a",
        "-o",
        "perf.data",
        "-m",
        "4M",
        "inject",
        script::PATH,
    ]));
    let file = "perf.data".as_ref();
    let perf = Figures::parse(&perf_report(file, "-N -c tid,iaddr")).without_double_counts();
    Figures::parse(&our_report(file, "-N -c tid,iaddr")).assert_agrees_with(perf, "the guest");
    let snapshot = json(c2c_live().args(["report", "--json"]));
    assert_exact(&snapshot, &bursts, false);
    assert_pages_are_on_their_nodes(&snapshot);
}
