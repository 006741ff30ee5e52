//! The forms in which perf writes a recording, and how `report` finds its input.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Stdio;
use std::time::SystemTime;

use serde_json::Value;
use tempfile::tempdir;

use super::scenes::SKYLAKE;
use super::writer::{INTEL, Records, words};
use super::{real, report};
use crate::support::{c2c_live, json, stderr, stdout, succeed};

fn records() -> Vec<u8> {
    let mut bytes = Vec::new();
    SKYLAKE.fill(&mut Records { out: &mut bytes, machine: INTEL, time: 0 }, 1, 4000).unwrap();
    bytes
}

/// The header's contents come as records here.
pub fn piped(records: &[u8]) -> Vec<u8> {
    let mut bytes = [&b"PERFILE2"[..], &words(&[16])].concat();
    let mut out = Records { out: &mut bytes, machine: INTEL, time: 0 };
    for index in 0..2 {
        out.raw(64, &[INTEL.attr(index), words(&[index + 1])].concat()).unwrap();
    }
    for (id, contents) in INTEL.features() {
        out.raw(80, &[words(&[id]), contents].concat()).unwrap();
    }
    [&bytes, records].concat()
}

/// One zstd stream that is never finished, cut without regard to the records in it.
pub fn compressed(records: &[u8], kind: u32) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.write_all(records).and_then(|()| encoder.flush()).unwrap();
    let mut bytes = Vec::new();
    let mut out = Records { out: &mut bytes, machine: INTEL, time: 0 };
    for piece in encoder.get_ref().chunks(9001) {
        let sized = [&words(&[piece.len() as u64]), piece, &[0; 7]].concat();
        out.raw(kind, if kind == 83 { &sized } else { piece }).unwrap();
    }
    bytes
}

fn contents(mut snapshot: Value) -> Value {
    assert_eq!(snapshot["hardware"]["records"], 4000);
    snapshot["target"].take();
    snapshot
}

#[test]
pub fn every_form_of_a_recording_gives_the_same_snapshot() {
    let directory = tempdir().unwrap();
    let write = |name: &str, data: &[u8]| {
        let path = directory.path().join(name);
        INTEL.write(&path, &[], |records| records.out.write_all(data)).unwrap();
        path
    };
    let read = |path: &Path| contents(json(report(path).arg("--json")));
    let plain = read(&write("plain", &records()));
    assert!(plain == read(&write("zstd", &compressed(&records(), 81))));
    assert!(plain == read(&write("zstd2", &compressed(&records(), 83))));

    write("data", &words(&[68 | 8 << 48]));
    fs::write(directory.path().join("data.0"), records()).unwrap();
    assert!(plain == read(directory.path()), "perf record --threads");

    let mut command = report("-".as_ref());
    let mut child =
        command.arg("--json").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&piped(&compressed(&records(), 81))).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(plain == contents(serde_json::from_slice(&output.stdout).unwrap()), "a pipe");
}

#[test]
fn real_recordings_of_other_events_have_no_memory_samples() {
    for name in ["hybrid", "i686-3.4", "pipe-6.12", "zstd", "zstd-compressed2"] {
        let Some(file) = real(&format!("other/{name}.data")) else { return };
        let output = report(&file).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        let message = "no memory samples. Record them with `perf c2c record";
        assert!(stderr(&output).contains(message), "{}", stderr(&output));
    }
}

#[test]
fn a_saved_snapshot_reports_as_its_recording_does_under_other_flags() {
    let directory = tempdir().unwrap();
    let [recording, snapshot] = ["perf.data", "saved"].map(|name| directory.path().join(name));
    SKYLAKE.write(&recording, 1, 4000);
    succeed(report(&recording).arg("-o").arg(&snapshot));
    let flags =
        ["-d", "rmt", "-c", "tid,dso", "-NN", "--double-cl", "--show-all", "-f", "-g", "none"];
    assert!(succeed(report(&snapshot).args(flags)) == succeed(report(&recording).args(flags)));

    for input in [recording, snapshot] {
        let before = fs::read(&input).unwrap();
        let output = report(&input).args(["--stdio", "-o"]).arg(&input).output().unwrap();
        assert!(!output.status.success() && fs::read(input).unwrap() == before);
    }
}

#[test]
fn without_a_name_the_newer_file_is_read() {
    let directory = tempdir().unwrap();
    let run = |args: &[&str]| c2c_live().current_dir(&directory).args(args).output().unwrap();
    assert!(stderr(&run(&["report"])).contains("no c2c-live.json or perf.data"));
    SKYLAKE.write(&directory.path().join("perf.data"), 1, 100);
    assert!(run(&["report", "-o", "c2c-live.json"]).status.success());
    for (older, newer) in [("perf.data", "c2c-live.json"), ("c2c-live.json", "perf.data")] {
        File::open(directory.path().join(older))
            .unwrap()
            .set_modified(SystemTime::UNIX_EPOCH)
            .unwrap();
        File::open(directory.path().join(newer)).unwrap().set_modified(SystemTime::now()).unwrap();
        let output = run(&["report", "--stats"]);
        assert!(stderr(&output).contains(&format!("reading {newer}, the newer")));
        assert!(stdout(&output).contains("Trace Event") && !stdout(&output).contains("Pareto"));
    }
}

#[test]
fn flags_of_perf_that_are_missing_are_refused_by_name() {
    for (words, advice) in [
        ("record -c 1000 true", "-c is not supported. Use -F"),
        ("record -u -- -t 1", "-t is not supported. Use -p"),
        ("record --call-graph lbr true", "dwarf"),
    ] {
        let output = c2c_live().args(words.split(' ')).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{words}");
        assert!(stderr(&output).contains(advice), "{}", stderr(&output));
    }
}
