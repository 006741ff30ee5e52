//! Live runs of stripped Go and of Java. The names crate has the corpus, with more versions.

use std::process::Command;

use tempfile::TempDir;

use crate::names::{of_accesses, profile};
use crate::support::patient::Until;
use crate::support::running::Running;
use crate::support::{have_program, in_repository, live, succeed};
use crate::targets::attach;
use crate::verdicts::{items, worst_line};
use crate::workloads::{Layout, Workload};

#[test]
fn a_stripped_go_program_has_its_functions_and_lines() {
    let Some(_alone) = live().filter(|_| have_program("go")) else { return };
    let directory = tempfile::tempdir().unwrap();
    let built = Workload::named("mutex-go").unwrap().build(Layout::AsWritten).unwrap();
    let stripped = directory.path().join("ledger");
    succeed(Command::new("strip").arg(&built.command_line(0.0)[0]).arg("-o").arg(&stripped));
    let snapshot = profile(&stripped, Until::Confirmed);
    assert!(of_accesses(&snapshot, "symbol").contains("main.post"), "{snapshot:#}");
    assert!(worst_line(&snapshot).to_string().contains("mutex.go"), "{snapshot:#}");
}

/// A directory with the class `Stats`.
fn compile_stats() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let source = in_repository("tests/programs/Stats.java");
    succeed(Command::new("javac").arg(source).arg("-d").arg(directory.path()));
    directory
}

#[test]
fn a_running_jvm_with_no_flags_has_its_fields_and_methods() {
    let Some(_alone) = live().filter(|_| have_program("javac")) else { return };
    let directory = compile_stats();
    for flags in [&[][..], &["-XX:+UseZGC"]] {
        let mut java = Command::new("java");
        java.args(flags).arg("-cp").arg(directory.path()).args(["Stats", "fields"]);
        let target = Running::start(&mut java);
        let snapshot = attach(&target, &["--json"]).json(Until::Windows(12));

        let accesses = || items(&snapshot["lines"]).flat_map(|line| items(&line["accesses"]));
        for (field, line) in [("Stats.produced", 12), ("Stats.consumed", 13)] {
            let is_right = |access: &serde_json::Value| {
                access["field"] == field
                    && access["symbol"].as_str().is_some_and(|it| it.starts_with("Stats.lambda"))
                    && access["source"] == format!("Stats.java:{line}")
            };
            assert!(accesses().any(is_right), "no {field} with {flags:?} in {snapshot:#}");
        }
    }
}

#[test]
fn a_contended_monitor_is_named_after_its_object() {
    let Some(_alone) = live().filter(|_| have_program("javac")) else { return };
    let directory = compile_stats();
    let mut java = Command::new("java");
    let target = Running::start(java.arg("-cp").arg(directory.path()).args(["Stats", "monitor"]));
    let snapshot = attach(&target, &["--json"]).json(Until::Windows(12));
    assert!(of_accesses(&snapshot, "field").contains("Stats.(monitor)"), "{snapshot:#}");
}
