//! Bad input: an answer every time, under a memory cap.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use fastrand::Rng;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::formats::{compressed, piped};
use super::scenes::SKYLAKE;
use super::writer::{INTEL, Machine, Records, Stacks};
use crate::support::{BINARY, stderr};

fn report_capped(file: &Path, bytes: &[u8], flag: &str) -> Output {
    fs::write(file, bytes).unwrap();
    let mut shell = Command::new("sh");
    shell.args([
        "-c",
        "ulimit -v 1048576; ulimit -t 10; exec \"$@\"",
        "sh",
        BINARY,
        "report",
        flag,
    ]);
    shell.arg("-i").arg(file).output().unwrap()
}

#[test]
fn a_cut_off_recording_reports_what_it_holds_with_a_warning() {
    let file = NamedTempFile::new().unwrap();
    SKYLAKE.write(file.path(), 1, 1000);
    let whole = fs::read(file.path()).unwrap();
    let field = |at: usize| u64::from_le_bytes(whole[at..at + 8].try_into().unwrap()) as usize;
    let data_end = field(40) + field(48);
    let mut killed = whole[..data_end].to_vec();
    killed[48..56].fill(0);
    // Samples take 88 bytes.
    for (bytes, records) in [
        (&whole[..data_end - 10 * 88 - 3], 989),
        (&whole[..data_end - 88], 999),
        (&whole[..whole.len() - 1], 1000),
        (&killed[..], 1000),
    ] {
        let output = report_capped(file.path(), bytes, "--json");
        assert!(
            output.status.success() && stderr(&output).contains("cut off"),
            "{}",
            stderr(&output)
        );
        let snapshot: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(snapshot["hardware"]["records"], records);
    }
}

#[test]
fn a_file_of_another_kind_is_named() {
    let file = NamedTempFile::new().unwrap();
    for (bytes, words) in [
        (&b""[..], "it is empty"),
        (b"\x7fELF\x02\x01", "an ELF file"),
        (b"\x1f\x8b\x08", "a gzip file"),
        (b"=====\n Trace Event Information", "but text"),
        (b"2ELIFREP\0\0\0\0\0\0\0\x68", "big-endian"),
        (b"PERFILE2\x68\0\0", "header is damaged or cut off"),
        (b"{\"name\": 1}", "JSON, but not a snapshot"),
    ] {
        let output = report_capped(file.path(), bytes, "--stdio");
        assert_eq!(output.status.code(), Some(1));
        assert!(stderr(&output).contains(words), "{}", stderr(&output));
    }
}

fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    for _ in 0..rng.usize(1..8) {
        // Headers and features lie at the two ends, and hold the sizes.
        let near = rng.usize(..bytes.len().min(900));
        let at = [near, bytes.len() - 1 - near, rng.usize(..bytes.len())][rng.usize(..3)];
        let extreme = [0, 1, u64::MAX, 1 << 63, 1 << 31, 0xffff, rng.u64(..)][rng.usize(..7)];
        match rng.u8(..16) {
            0 => bytes.truncate(at + 1),
            1 => bytes.insert(at, 0),
            2..8 => bytes[at] ^= 1 << rng.u8(..8),
            _ => bytes[at & !3..].iter_mut().zip(extreme.to_le_bytes()).for_each(|(a, b)| *a = b),
        }
    }
}

/// `FUZZ_CASES=100000` makes a longer run of it.
#[test]
fn random_damage_never_crashes_or_hangs() {
    let file = NamedTempFile::new().unwrap();
    let with_stacks = Machine { stacks: Stacks::Walked, ..INTEL };
    with_stacks.write(file.path(), &[], |records| SKYLAKE.fill(records, 1, 40)).unwrap();
    let mut records = Vec::new();
    SKYLAKE.fill(&mut Records { out: &mut records, machine: INTEL, time: 0 }, 2, 40).unwrap();
    let forms = [fs::read(file.path()).unwrap(), piped(&records), piped(&compressed(&records, 83))];

    let cases = std::env::var("FUZZ_CASES").map_or(240, |cases| cases.parse().unwrap());
    let mut reported = 0;
    for seed in 0..cases {
        let mut bytes = forms[seed as usize % forms.len()].clone();
        damage(&mut bytes, &mut Rng::with_seed(seed));
        let output = report_capped(file.path(), &bytes, "-N");
        let answered =
            matches!(output.status.code(), Some(0 | 1)) && !stderr(&output).contains("panicked");
        assert!(answered, "seed {seed}: {}\n{}", output.status, stderr(&output));
        reported += u64::from(output.status.success());
    }
    assert!(reported > cases / 5, "the damage was too heavy to reach past the header");
}
