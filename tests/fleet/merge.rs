//! `merge`, and what the other commands make of its result.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::pprof;
use crate::support::{c2c_live, have_program, in_repository, json, stderr, succeed};

const BUGGY: &str = "tests/fixtures/snapshot-advised.json";

/// The first `buggy` of so many hosts have the fixture's finding.
fn fleet(directory: &Path, hosts: usize, buggy: usize) -> Vec<PathBuf> {
    let fixture: Value = serde_json::from_slice(&fs::read(in_repository(BUGGY)).unwrap()).unwrap();
    let write = |number: usize| {
        let (mut run, file) = (fixture.clone(), directory.join(format!("{number}.json")));
        run["host"] = format!("web-{number}").into();
        if number >= buggy {
            (run["findings"], run["lines"]) = (Value::Array(Vec::new()), Value::Array(Vec::new()));
        }
        fs::write(&file, run.to_string()).unwrap();
        file
    };
    (0..hosts).map(write).collect()
}

#[test]
fn a_thousand_hosts_become_one_snapshot_for_report_diff_and_the_gate() {
    let directory = tempfile::tempdir().unwrap();
    let (files, sum) = (fleet(directory.path(), 1000, 250), directory.path().join("sum"));
    succeed(c2c_live().args(["merge", "-o"]).arg(&sum).args(&files));
    let one = json(c2c_live().args(["report", "--json", "-i"]).arg(&files[0]));
    let share = one["findings"][0]["false_percent"].as_f64().unwrap() / 4.0;

    let report =
        |flags: &[&str]| c2c_live().arg("report").args(flags).arg("-i").arg(&sum).output().unwrap();
    for format in ["text", "html", "markdown", "sarif"] {
        let text = String::from_utf8(report(&["--format", format]).stdout).unwrap();
        let words = Vec::from_iter(text.split_whitespace()).join(" ");
        assert!(words.contains("seen in 250 of 1000 runs, on 250 of 1000 hosts"), "{text}");
    }
    let gate = |limit: f64| report(&["--stdio", "--fail-above", &limit.to_string()]).status.code();
    assert_eq!([share - 0.5, share + 0.5].map(gate), [Some(3), Some(0)]);
    let diff = json(c2c_live().args(["diff", "--format=json"]).arg(&files[0]).arg(&sum));
    assert_eq!(diff["changes"][0]["change"], "better", "{diff:#}");
}

#[test]
fn a_bad_file_is_named_and_no_input_is_written_over() {
    let directory = tempfile::tempdir().unwrap();
    let files = fleet(directory.path(), 3, 3);
    fs::write(&files[2], "{\"version\": 1, \"findings\": [").unwrap();
    let output = c2c_live().arg("merge").args(&files).output().unwrap();
    assert!(stderr(&output).contains("2.json") && output.stdout.is_empty(), "{}", stderr(&output));
    assert_eq!(output.status.code(), Some(1));

    let before = fs::read(&files[0]).unwrap();
    let output =
        c2c_live().args(["merge", "-o"]).arg(&files[0]).args(&files[..2]).output().unwrap();
    assert!(!output.status.success() && fs::read(&files[0]).unwrap() == before);
}

#[test]
fn format_pprof_gives_each_field_as_a_leaf_with_the_snapshots_waste() {
    if !have_program("go") {
        return;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut report = c2c_live();
    succeed(
        report
            .args(["report", "--format=pprof", "-i"])
            .arg(in_repository(BUGGY))
            .arg("-o")
            .arg(file.path()),
    );
    let run = json(c2c_live().args(["report", "--json", "-i"]).arg(in_repository(BUGGY)));
    let figure = |pointer| run.pointer(pointer).unwrap().as_f64().unwrap();
    let milliseconds =
        10.0 * figure("/findings/0/waste_percent/estimate") * figure("/executables/0/cpu_seconds");

    let top = pprof(&["-top", "-unit=ms"], file.path().to_str().unwrap());
    let rows = top.lines().skip_while(|row| !row.contains("flat%")).skip(1);
    let own_time =
        |row: &str| row.split_whitespace().next()?.strip_suffix("ms")?.parse::<f64>().ok();
    let leaves =
        Vec::from_iter(rows.filter_map(|row| Some((own_time(row)?, row.rsplit(' ').next()?))));
    let fields = run["lines"][0]["fields"].to_string();
    assert!(leaves.iter().all(|(_, name)| fields.contains(name)), "{top}");
    assert!((leaves.iter().map(|(time, _)| time).sum::<f64>() - milliseconds).abs() < 0.1, "{top}");
}
