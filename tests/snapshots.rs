//! Saved snapshots: the version 1 file that every release must open, and damaged copies of it.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::{BINARY, busy, c2c_live, have, in_repository, json, stderr, succeed};

fn fixture() -> PathBuf {
    in_repository("tests/fixtures/snapshot-v1.json")
}

fn fixture_json() -> Value {
    serde_json::from_slice(&std::fs::read(fixture()).unwrap()).unwrap()
}

pub fn assert_follows_schema(snapshot: &Path) {
    assert_follows(&in_repository("docs/snapshot.schema.json"), snapshot);
}

/// With a validator that shares no code with us.
pub fn assert_follows(schema: &Path, file: &Path) {
    let python = || Command::new("/usr/bin/python3");
    let found = python().args(["-c", "import jsonschema"]).output();
    if have(found.is_ok_and(|output| output.status.success()), "python3-jsonschema") {
        succeed(python().args(["-m", "jsonschema", "-i"]).arg(file).arg(schema));
    }
}

/// The JSON pointers of everything in a value, with what is there.
fn walk<'a>(value: &'a Value, pointer: String, found: &mut Vec<(String, &'a Value)>) {
    let members = value.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value));
    let items = value.as_array().into_iter().flatten().enumerate();
    for (step, child) in members.chain(items.map(|(index, value)| (index.to_string(), value))) {
        walk(child, format!("{pointer}/{step}"), found);
    }
    found.push((pointer, value));
}

fn contents(value: &Value) -> Vec<(String, &Value)> {
    let mut found = Vec::new();
    walk(value, String::new(), &mut found);
    found
}

#[test]
fn version_1_opens_and_loses_nothing() {
    let _busy = busy();
    assert_follows_schema(&fixture());
    let text = succeed(c2c_live().args(["report", "--stdio", "-i"]).arg(fixture()));
    for name in ["false sharing", "config", "last_used", "lookup", "touch", "config.c:"] {
        assert!(text.contains(name), "no {name} in:\n{text}");
    }
    let again = json(c2c_live().args(["report", "--json", "-i"]).arg(fixture()));
    let original = fixture_json();
    for (pointer, value) in
        contents(&original).into_iter().filter(|(_, v)| !v.is_object() && !v.is_array())
    {
        assert_eq!(again.pointer(&pointer), Some(value), "{pointer}");
    }
}

#[test]
pub fn a_saved_run_can_be_gated_and_compared() {
    let _busy = busy();
    let gate = |limit| {
        let mut command = c2c_live();
        command.args(["report", "--stdio", "--fail-above", limit, "-i"]).arg(fixture());
        command
    };
    assert_eq!(gate("5").output().unwrap().status.code(), Some(3));
    succeed(&mut gate("100"));
    succeed(gate("5").arg("--accept").arg(fixture()));
    let diff = succeed(c2c_live().arg("diff").args([fixture(), fixture()]));
    assert!(diff.contains("Within sampling noise") && !diff.contains("Fixed"), "{diff}");
}

#[test]
fn a_finding_without_its_executables_is_refused_and_does_not_pass_as_nothing() {
    let (mut damaged, file) = (fixture_json(), tempfile::NamedTempFile::new().unwrap());
    damaged["findings"][0]["executables"] = Value::Array(Vec::new());
    std::fs::write(&file, damaged.to_string()).unwrap();
    let mut command = c2c_live();
    let output =
        command.args(["report", "--fail-above=5", "-i"]).arg(file.path()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(stderr(&output).contains("executables"), "{}", stderr(&output));
}

#[test]
fn a_damaged_snapshot_gets_an_answer_within_a_memory_cap() {
    let _busy = busy();
    damage(&fixture_json(), |_| true);
    // Its listings and its accesses would take nearly all the turns.
    let advised = serde_json::from_slice(&std::fs::read(crate::reports::fixture()).unwrap());
    damage(&advised.unwrap(), |at| {
        ["cures", "timeline", "passages", "/fields/"].iter().any(|it| at.contains(it))
    });
}

fn damage(original: &Value, is_wanted: fn(&String) -> bool) {
    let pointers: Vec<_> =
        contents(original).into_iter().map(|(pointer, _)| pointer).filter(is_wanted).collect();
    let numbers: Vec<_> =
        pointers.iter().filter(|p| original.pointer(p).unwrap().is_number()).collect();
    let extremes =
        ["0", "1", "63", "255", "65535", "4294967295", "36028797018963968", "1e14", "1e-320"];
    let others = ["null", "[]", "{}", "\"\"", "\"0xffffffffffffffc0\"", "\"\\u001b[2J\\n\"", "-1"];
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    let mut opened = 0;
    for _ in 0..150 {
        let (pointer, value) = match random.bool() {
            true => (*random.choice(&numbers).unwrap(), random.choice(extremes)),
            false => (random.choice(&pointers).unwrap(), random.choice(others)),
        };
        let mut damaged = original.clone();
        *damaged.pointer_mut(pointer).unwrap() = value.unwrap().parse().unwrap();
        std::fs::write(&file, damaged.to_string()).unwrap();
        let script = r#"ulimit -v 1000000
            for format in html markdown sarif; do "$0" report --format $format -i "$1" || exit; done
            "$0" diff "$1" "$2" && exec "$0" report --stdio --double-cl --fail-above 5 -i "$1""#;
        let mut command = Command::new("sh");
        let output =
            command.args(["-c", script, BINARY]).arg(file.path()).arg(fixture()).output().unwrap();
        let what = format!("{pointer} = {value:?}: {}", stderr(&output));
        assert!(matches!(output.status.code(), Some(0 | 1 | 3)), "{what}");
        assert!(!output.stdout.contains(&0x1b) && !output.stderr.contains(&0x1b), "{what}");
        opened += usize::from(!output.stdout.is_empty());
    }
    assert!(opened > 30, "only {opened} got past the parser");
}
