//! Workloads with a known answer, profiled for real. `cargo xtask accuracy` runs all of them.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::patient::{PatientRun, UNTIL_ENDED, Until};
use crate::support::{c2c_live, have_program, in_repository, json, live, stderr, stdout, succeed};
use crate::workloads::{Expect, Layout, Workload, case};

/// A plain access that hits is hardly ever sampled, and on a VM contention can vanish for seconds.
/// In these builds of two workloads the accesses take time regardless, so the line is always seen.
const TIGHT: [Workload; 2] = [
    case("opposite-ends-tight", "c/config.c", "-DGAP=48 -DTIGHT", Expect::FalseSharing),
    case("vector-sse-tight", "c/vector.c", "-DBYTES=16 -DROUNDS=0", Expect::FalseSharing),
];

/// `None` if the test has to skip.
fn profile(name: &str, layout: Layout, flags: &[&str], until: Until) -> Option<Value> {
    let tight = TIGHT.iter().find(|workload| workload.name == name);
    let workload = tight.unwrap_or_else(|| Workload::named(name).unwrap());
    let _alone = live().filter(|_| have_program(workload.compiler()))?;
    let words = workload.build(layout).unwrap().command_line(UNTIL_ENDED);
    Some(PatientRun::start(|run| run.arg("--json").args(flags).arg("--").args(words)).json(until))
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// Threads that sleep on a lock also contend for its futex's bucket, which can cost as much.
fn is_in_kernel(address: &Value) -> bool {
    let digits = address.as_str().unwrap().trim_start_matches("0x");
    u64::from_str_radix(digits, 16).unwrap() >> 63 == 1
}

/// The findings in the workload's own memory.
pub fn own_findings(snapshot: &Value) -> impl Iterator<Item = &Value> {
    items(&snapshot["findings"]).filter(|finding| !is_in_kernel(&finding["lines"][0]))
}

/// The worst line in the workload's own memory.
pub fn worst_line(snapshot: &Value) -> &Value {
    let line = items(&snapshot["lines"]).find(|line| !is_in_kernel(&line["address"]));
    line.unwrap_or_else(|| panic!("no line in {snapshot:#}"))
}

/// Offset, size, kind and function of each access to the worst line.
fn accesses(snapshot: &Value) -> BTreeSet<String> {
    let text =
        |it: &Value| format!("{} {} {} {}", it["offset"], it["size"], it["kind"], it["symbol"]);
    items(&worst_line(snapshot)["accesses"]).map(|access| text(access).replace('"', "")).collect()
}

pub fn false_percent(snapshot: &Value) -> f64 {
    items(&snapshot["findings"]).map(|finding| finding["false_percent"].as_f64().unwrap()).sum()
}

/// Finding nothing means something only in a run that could see.
pub fn assert_could_see(name: &str, snapshot: &Value) {
    assert_eq!(snapshot["blind"], Value::Null, "{name}: {snapshot:#}");
    assert_eq!(snapshot["sources"][1], "watchpoint", "{name}: {snapshot:#}");
}

/// Checks the worst finding in the workload's own memory.
fn assert_worst(name: &str, verdict: &str) -> Option<Value> {
    let snapshot = profile(name, Layout::AsWritten, &[], Until::Confirmed)?;
    let worst = own_findings(&snapshot).next();
    assert_eq!(worst.and_then(|it| it["verdict"].as_str()), Some(verdict), "{name}: {snapshot:#}");
    Some(snapshot)
}

#[test]
fn adjacent_counters_are_false_sharing_with_both_sides_named() {
    let cases = [
        ("counters-c", "receive_packets", "send_packets", "counters.c:"),
        ("counters-cpp", "cache::serve_hits", "cache::serve_misses", "counters.cpp:"),
        ("counters-rust", "counters::parse_records", "counters::write_records", "counters.rs:"),
    ];
    for (name, first, second, file) in cases {
        let Some(snapshot) = assert_worst(name, "false-sharing") else { return };
        let found = accesses(&snapshot);
        let has = |start: String| found.iter().any(|access| access.starts_with(&start));
        assert!(has(format!("0 8 rmw {first}")) && has(format!("8 8 rmw {second}")), "{found:?}");
        let sampled = items(&snapshot["lines"][0]["accesses"]).filter(|it| it["kind"] == "rmw");
        sampled.for_each(|it| assert!(it["source"].as_str().unwrap().contains(file), "{it}"));
    }
}

#[test]
fn an_atomic_that_is_not_inlined_is_shown_at_its_callers_line() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let (source, program) =
        (in_repository("tests/programs/unoptimised.rs"), directory.path().join("program"));
    succeed(std::process::Command::new("rustc").arg("-g").arg(source).arg("-o").arg(&program));
    let snapshot =
        PatientRun::start(|run| run.args(["--json", "--"]).arg(program)).json(Until::Confirmed);
    for (offset, source) in [(0, "unoptimised.rs:12"), (8, "unoptimised.rs:18")] {
        let accesses = items(&snapshot["lines"][0]["accesses"]).filter(|it| it["offset"] == offset);
        assert_eq!(accesses.max_by_key(|it| it["samples"].as_u64()).unwrap()["source"], source);
    }
}

#[test]
fn the_line_is_the_variables() {
    let Some(snapshot) = assert_worst("counters-c", "false-sharing") else { return };
    let program = Workload::named("counters-c").unwrap().build(Layout::AsWritten).unwrap();
    let symbols = succeed(std::process::Command::new("nm").arg(&program.command_line(0.0)[0]));
    let stats = symbols.lines().find_map(|line| line.strip_suffix(" B stats")).unwrap();
    assert_eq!(snapshot["lines"][0]["address"], format!("0x{}", stats.trim_start_matches('0')));
    assert_eq!(snapshot["sources"].as_array().unwrap()[..2], ["timer", "watchpoint"]);
}

/// perf samples the same run with a timer of its own, at the same rate.
#[test]
fn samples_are_as_many_as_perf_counts() {
    let Some(_alone) = live().filter(|_| have_program("perf")) else { return };
    let directory = tempfile::tempdir().unwrap();
    let workload = Workload::named("counters-c").unwrap().build(Layout::AsWritten).unwrap();
    let mut profiler = c2c_live();
    profiler.current_dir(&directory).args(["--json", "--comm=counters-c", "-F1000", "--"]);
    profiler.args("perf record -o perf.data -q -B -N -e cpu-clock -c 1000000 --".split(' '));
    let snapshot = json(profiler.args(workload.command_line(2.0)));
    let mut script = std::process::Command::new("perf");
    let by_perf =
        succeed(script.current_dir(&directory).args(["script", "-F", "tid"])).lines().count();

    let fates = ["on_lines", "not_admitted", "unresolved", "lost"];
    let by_fate = fates.iter().filter_map(|fate| snapshot["samples"][fate].as_u64()).sum();
    let by_executable = snapshot["executables"][0]["samples"].as_u64().unwrap();
    // The two timers tick at different moments. So the counts need only agree within 5%.
    for ours in [snapshot["samples"]["total"].as_u64().unwrap(), by_fate, by_executable] {
        assert!(
            ours.abs_diff(by_perf as u64) * 20 < ours,
            "{by_perf} beside {}",
            snapshot["samples"]
        );
    }
}

#[test]
fn a_writer_that_never_stalls_is_found_across_the_line() {
    let Some(snapshot) = assert_worst("opposite-ends-tight", "false-sharing") else { return };
    assert_eq!(accesses(&snapshot), ["0 8 load lookup".into(), "56 8 store touch".into()].into());
}

#[test]
fn narrow_and_wide_accesses_have_their_own_sizes() {
    for (name, size) in
        [("one-byte", 1), ("two-bytes", 2), ("four-bytes", 4), ("vector-sse-tight", 16)]
    {
        let Some(snapshot) = assert_worst(name, "false-sharing") else { return };
        let sized = items(&snapshot["lines"][0]["accesses"]).filter(|it| it["size"] == size);
        let offsets: BTreeSet<_> = sized.map(|access| access["offset"].as_u64().unwrap()).collect();
        assert_eq!(offsets, [0, size].into(), "{name}");
    }
}

#[test]
fn hard_cases_of_false_sharing_are_found() {
    let cases = [
        "counters-stripped",
        "shared-library",
        "dlopen",
        "thread-local",
        "unoptimised-stack",
        "list-walk",
        "two-processes",
        "heap-blocks",
        "many-threads",
        "counters-go",
        "counters-java",
    ];
    for name in cases {
        assert_worst(name, "false-sharing");
    }
}

#[test]
fn sharing_across_an_array_is_one_finding() {
    let Some(snapshot) = assert_worst("histogram-256", "false-sharing") else { return };
    let finding = &snapshot["findings"][0];
    assert!(finding["line_count"].as_u64() > Some(128), "{finding:#}");
    assert!(finding["time_percent"].as_f64().unwrap() > 0.9 * false_percent(&snapshot));
}

#[test]
fn a_table_whose_lines_are_seldom_touched_is_judged_too() {
    assert_worst("connections", "false-sharing");
    assert_worst("shared-table", "true-sharing");
}

#[test]
fn one_counter_and_a_lock_with_its_data_are_true_sharing() {
    for name in ["one-counter", "mutex", "mutex-with-data", "spinlock-with-data"] {
        assert_worst(name, "true-sharing");
    }
}

#[test]
fn padded_and_read_only_data_is_not_reported() {
    for (name, layout) in [("counters-c", Layout::Padded), ("read-only", Layout::AsWritten)] {
        let Some(snapshot) = profile(name, layout, &[], Until::Sampled) else { return };
        assert_could_see(name, &snapshot);
        assert_eq!(items(&snapshot["lines"]).count(), 0, "{name}: {snapshot:#}");
    }
}

#[test]
fn memory_that_is_used_in_turn_is_not_blamed() {
    for name in
        ["barrier-phases", "handoff", "reused-stacks", "private-copies", "occasional-reader"]
    {
        let Some(snapshot) = profile(name, Layout::AsWritten, &[], Until::Sampled) else { return };
        assert_could_see(name, &snapshot);
        assert!(false_percent(&snapshot) <= 2.0, "{name}: {snapshot:#}");
    }
}

#[test]
fn threads_on_one_cpu_are_neither_blamed_nor_cleared() {
    let Some(snapshot) = profile("one-cpu", Layout::AsWritten, &[], Until::Sampled) else { return };
    assert_eq!(false_percent(&snapshot), 0.0, "{snapshot:#}");
    assert!(snapshot["blind"].to_string().contains("hardly ran in parallel"), "{snapshot:#}");
}

#[test]
fn without_watchpoints_a_suspect_stays_unconfirmed_and_the_report_says_why() {
    let Some(snapshot) = profile(
        "counters-c",
        Layout::AsWritten,
        &["--no-watchpoints", "--source=timer"],
        Until::Sampled,
    ) else {
        return;
    };
    assert_eq!(snapshot["sources"], serde_json::json!(["timer"]));
    assert_eq!(snapshot["findings"][0]["verdict"], "unconfirmed");
    assert!(snapshot["notes"].to_string().contains("--no-watchpoints"));
}

#[test]
fn the_demo_reports_its_bug_in_plain_words_and_not_its_twin() {
    let Some(_alone) = live() else { return };
    let flags = ["--source=timer".to_owned(), format!("--duration={UNTIL_ENDED}")];
    let demo = PatientRun::start_from(c2c_live().arg("demo"), |run| run.args(flags));
    let output = demo.output(Until::Confirmed);
    assert!(output.status.success(), "{}", stderr(&output));
    let report = stdout(&output);
    let (words, tables) = report.split_once("Shared Data Cache Line Table").unwrap();
    assert!(words.contains("1. false sharing") && !words.contains("\n2. "), "{words}");
    assert!(words.contains("Sources: timer, watchpoints") && words.contains("Samples: "));
    assert!(words.lines().all(|line| line.chars().count() <= 100), "{words}");
    assert!(tables.contains("Shared Cache Line Distribution Pareto"));
    assert!(!report.to_lowercase().contains("hitm"));
}
