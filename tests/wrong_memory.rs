//! Programs in which an address does not plainly say which memory it means.

use std::io::Write;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::journals::observed;
use crate::names::profile;
use crate::support::patient::{PatientRun, Until};
use crate::support::running::{Running, compile};
use crate::support::{c2c_live, live, stderr};
use crate::targets::attach;
use crate::verdicts::{own_findings, worst_line};

#[test]
fn shared_memory_is_watched_where_each_thread_uses_it_and_moved_memory_is_still_seen() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    for flag in ["-DTWO_VIEWS", "-DMOVED"] {
        let snapshot = profile(&compile("remapped", &[flag], directory.path()), Until::Confirmed);
        let verdict = own_findings(&snapshot).next().map(|it| &it["verdict"]);
        assert_eq!(verdict, Some(&"false-sharing".into()), "{flag}: {snapshot:#}");
    }
}

#[test]
fn a_library_in_an_unloaded_ones_place_has_variables_of_its_own() {
    let Some(_alone) = live() else { return };
    let directories = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let library = |index: usize, name, stride| {
        compile("reloaded", &["-shared", "-fPIC", name, stride], directories[index].path())
    };
    let libraries = [
        library(0, "-DVARIABLE=older", "-DSTRIDE=0"),
        library(1, "-DVARIABLE=newer", "-DSTRIDE=1"),
    ];
    let (input, mut next) = std::io::pipe().unwrap();
    let mut program = Command::new(compile("reloaded", &[], directories[2].path()));
    let mut target = Running::start(program.args(libraries).stdin(input));
    let first_address = target.next_error_line();
    let mut run = attach(&target, &["--json"]);
    run.wait(Until::Confirmed);
    next.write_all(b"\n").unwrap();
    assert_eq!(target.next_error_line(), first_address, "the two are not at one address");

    let snapshot: Value =
        serde_json::from_slice(&run.end(Until::Lines(2), Signal::SIGINT).stdout).unwrap();
    let mut found = Vec::from_iter(
        own_findings(&snapshot).map(|it| format!("{} {}", it["object"], it["verdict"])),
    );
    found.sort();
    assert_eq!(found, [r#""newer" "false-sharing""#, r#""older" "true-sharing""#], "{snapshot:#}");
}

#[test]
fn anonymous_memory_in_an_unloaded_librarys_place_is_not_named_after_its_variables() {
    let Some(_alone) = live() else { return };
    let [one, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let library =
        compile("reloaded", &["-shared", "-fPIC", "-DVARIABLE=old", "-DSTRIDE=0"], one.path());
    let program = compile("reloaded", &["-DANONYMOUS"], other.path());
    let run = PatientRun::start(|it| it.args(["--json", "--"]).arg(program).arg("60").arg(library));
    let snapshot = run.json(Until::Confirmed);
    let line = worst_line(&snapshot);
    assert!(line["storage"] == "heap" && line["object"] != "initialised", "{line:#}");
}

#[test]
fn an_access_that_a_switch_jumps_past_is_not_counted() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let journal = directory.path().join("run");
    for flags in [["-pie", "-fpie"], ["-no-pie", "-fno-pie"]] {
        let mut command = c2c_live();
        command.args(["--json", "-F", "4000", "--journal"]).arg(&journal).arg("--");
        let output =
            command.arg(compile("switch", &flags, directory.path())).arg("0.7").output().unwrap();
        let (said, text) = (stderr(&output), observed(&journal).unwrap());
        let untouched = said.lines().next().filter(|it| it.starts_with("0x")).unwrap();
        assert!(text.contains("Elsewhere") && !text.contains(untouched), "{flags:?}: {untouched}");
    }
}
