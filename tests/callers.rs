//! Findings in lock functions, which belong to those functions' callers.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::journals::entries;
use crate::names::{of_accesses, profile};
use crate::support::patient::{PatientRun, UNTIL_ENDED, Until};
use crate::support::running::compile;
use crate::support::{c2c_live, live, succeed};
use crate::verdicts::{items, own_findings};

#[test]
fn a_mutex_is_named_where_it_is_taken() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let snapshot = profile(&compile("server", &[], directory.path()), Until::Confirmed);
    assert_eq!(of_accesses(&snapshot, "field"), ["table.lock"].into(), "{snapshot:#}");
    assert!(of_accesses(&snapshot, "symbol").contains("table_insert"), "{snapshot:#}");

    let saved = directory.path().join("run.json");
    fs::write(&saved, snapshot.to_string()).unwrap();
    let text = succeed(c2c_live().args(["report", "--stdio", "-i"]).arg(saved));
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("in `table_insert` (server.c:22)"), "{text}");
}

#[test]
fn locks_that_share_their_functions_are_different_findings_with_or_without_names() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let program = compile("server", &["-DTWO"], directory.path());
    let distinct = |snapshot: &Value, key| -> BTreeSet<String> {
        own_findings(snapshot).filter_map(|it| Some(it[key].as_str()?.into())).collect()
    };
    let named = profile(&program, Until::Lines(2));
    assert_eq!(distinct(&named, "id").len(), 2, "{named:#}");
    assert_eq!(Vec::from_iter(distinct(&named, "object")), ["log", "table"], "{named:#}");

    succeed(Command::new("strip").arg(&program));
    let stripped = profile(&program, Until::Lines(2));
    assert_eq!(own_findings(&stripped).count(), 2, "{stripped:#}");
}

#[test]
fn recording_with_dwarf_finds_callers_without_frame_pointers_and_keeps_no_stack() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let (saved, journal) = (directory.path().join("run.json"), directory.path().join("journal"));
    let program = compile("server", &["-DCOUNTERS"], directory.path());
    let mut run = PatientRun::start_from(c2c_live().arg("record"), |run| {
        run.args(["--call-graph", "dwarf", "-o"]).arg(&saved);
        run.arg("--").arg(&program).arg(UNTIL_ENDED.to_string())
    });
    run.wait(Until::Confirmed);
    fs::copy(run.journal(), &journal).unwrap();
    assert!(run.output(Until::Confirmed).status.success());

    let snapshot: Value = serde_json::from_slice(&fs::read(&saved).unwrap()).unwrap();
    let access = &snapshot["lines"][0]["accesses"][0];
    let callers = Vec::from_iter(items(&access["callers"]).map(|it| &it["symbol"]).take(2));
    assert_eq!(access["symbol"], "count", "{snapshot:#}");
    assert_eq!(callers, ["handle_request", "serve"], "{access:#}");

    for kept in [entries(&fs::read(journal).unwrap()), fs::read(saved).unwrap()] {
        let has = |text: &str| kept.windows(text.len()).any(|it| it == text.as_bytes());
        assert!(has("server") && !has("correct") && !has("battery"));
    }
}
