//! `--journal`, and `report` on what it wrote.

use std::fs;
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use c2c_journal::Reader;
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::names::of_accesses;
use crate::support::running::{Running, wait_until};
use crate::support::{
    BINARY, busy, c2c_live, copy_program, in_repository, json, live, stderr, stdout, succeed,
};
use crate::targets::{NOBODY, counters};
use crate::verdicts::items;
use crate::workloads::{Layout, Workload};

const HEADER_BYTES: usize = 12;

fn fixture() -> PathBuf {
    in_repository("tests/fixtures/journal-v6-x86_64.c2c")
}

fn report(journal: &Path) -> Command {
    let mut command = c2c_live();
    command.args(["report", "--json", "-i"]).arg(journal);
    command
}

/// All that a journal observed, as text, or `None` if it cannot be read yet.
pub fn observed(journal: &Path) -> Option<String> {
    let mut text = String::new();
    let reader = Reader::new(fs::File::open(journal).ok()?).ok()?;
    reader.replay(|observation| text += &format!("{observation:?}")).ok()?;
    Some(text)
}

#[test]
fn a_replay_is_the_runs_own_snapshot_without_root_or_the_program() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    fs::set_permissions(&directory, fs::metadata("/").unwrap().permissions()).unwrap();
    copy_program(BINARY, &path("c2c-live"));
    for name in ["histogram-4096", "list-walk", "mutex", "two-processes"] {
        let built = Workload::named(name).unwrap().build(Layout::AsWritten).unwrap();
        copy_program(&built.command_line(0.0)[0], &path("program"));
        let mut profiler = c2c_live();
        profiler.current_dir(&directory).args(["--json", "-g", "--journal=run"]);
        let own = succeed(profiler.args(["--", "./program", "3"]));
        assert!(own.contains(r#""symbol": ""#), "{name} has nothing to compare: {own}");
        fs::remove_file(path("program")).unwrap();
        std::os::unix::fs::chown(path("run"), Some(NOBODY), None).unwrap();
        for _ in 0..2 {
            let mut replay = Command::new(path("c2c-live"));
            replay.uid(NOBODY).gid(NOBODY).args(["report", "--json", "-i"]).arg(path("run"));
            assert_eq!(succeed(&mut replay), own, "{name}");
        }
    }
}

#[test]
fn a_killed_profilers_journal_opens_and_is_named_only_from_the_same_build() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let (program, journal) = (directory.path().join("program"), directory.path().join("run"));
    copy_program(&counters().command_line(0.0)[0], &program);
    let target = Running::start(Command::new(&program).arg("60"));
    let pid = target.pid().to_string();
    let profiler = Running::start(c2c_live().args(["-p", &pid, "--journal"]).arg(&journal));
    wait_until("two seconds are written", || {
        observed(&journal).is_some_and(|text| text.matches("SecondEnded").count() >= 2)
    });
    profiler.signal(Signal::SIGKILL);
    profiler.finish();
    drop(target);

    let snapshot = json(&mut report(&journal));
    assert_eq!(snapshot["findings"][0]["object"], "stats", "{snapshot:#}");
    assert!(snapshot["notes"].to_string().contains("cut off"), "{snapshot:#}");
    let gate = report(&journal).args(["--fail-above", "100"]).output().unwrap();
    assert_eq!(gate.status.code(), Some(1), "{}", stderr(&gate));

    fs::write(&program, fs::read(&program).unwrap()).unwrap();
    let snapshot = json(&mut report(&journal));
    assert_eq!(snapshot["findings"][0]["object"], Value::Null, "{snapshot:#}");
    assert!(snapshot["notes"].to_string().contains("overwritten"), "{snapshot:#}");
}

#[test]
fn a_run_that_cannot_start_loses_no_file_and_a_full_disk_loses_no_report() {
    let Some(_alone) = live() else { return };
    let directory = tempfile::tempdir().unwrap();
    let earlier = directory.path().join("earlier");
    fs::write(&earlier, "kept").unwrap();
    for (flags, why) in [
        ("--journal earlier -- ./missing", "missing"),
        ("--journal earlier -o ./earlier -- true", "a file of its own"),
        ("record --journal c2c-live.json true", "a file of its own"),
        ("--journal nowhere/run -- true", "give --journal another path"),
    ] {
        let output = c2c_live().current_dir(&directory).args(flags.split(' ')).output().unwrap();
        assert!(!output.status.success() && stderr(&output).contains(why), "{flags}: {output:?}");
        assert_eq!(fs::read_to_string(&earlier).unwrap(), "kept");
    }
    let output = c2c_live()
        .args(["demo", "--json", "--duration=0.3", "--journal=/dev/full"])
        .output()
        .unwrap();
    assert!(output.status.code() == Some(1) && stderr(&output).contains("Free some space"));
    assert!(
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["samples"]["total"].as_u64()
            > Some(0)
    );
}

#[test]
pub fn version_6_opens_whole() {
    let snapshot = json(&mut report(&fixture()));
    assert_eq!((&snapshot["blind"], &snapshot["samples"]["total"]), (&Value::Null, &1589.into()));
    // These are the figures that the release which wrote it gave.
    let figures =
        |it: &Value| format!("{} {} {}", it["verdict"], it["object"], it["false_percent"]);
    let expected = [
        r#""false-sharing" null 31.214"#,
        r#""true-sharing" "table" 0.0"#,
        r#""false-sharing" "config" 8.898"#,
        r#""true-sharing" null 0.0"#,
    ];
    assert_eq!(Vec::from_iter(items(&snapshot["findings"]).map(figures)), expected);
    for name in ["Config.last_used", "table.lock", "table_insert", "config.c:", "lock cmpxchg"] {
        assert!(snapshot.to_string().contains(name), "no {name} in {snapshot:#}");
    }
    assert_eq!(json(report("-".as_ref()).stdin(fs::File::open(fixture()).unwrap())), snapshot);
    let gate = report(&fixture()).args(["--fail-above", "5"]).output().unwrap();
    assert_eq!(gate.status.code(), Some(3));
    let diff = c2c_live().arg("diff").args([fixture(), fixture()]).output().unwrap();
    assert!(stderr(&diff).contains("it is a journal, not a snapshot"), "{diff:?}");
}

#[test]
fn one_from_arm64_opens_and_every_report_of_it_says_what_is_unchecked() {
    let file = in_repository("tests/fixtures/journal-v6-arm64.c2c");
    let snapshot = json(&mut report(&file));
    assert_eq!(
        (&snapshot["line_bytes"], &snapshot["samples"]["total"]),
        (&128.into(), &1579.into())
    );
    assert_eq!(snapshot["findings"][0]["verdict"], "false-sharing");
    assert_eq!(
        Vec::from_iter(of_accesses(&snapshot, "field")),
        ["Distant.first", "Distant.second"]
    );
    for format in ["text", "json", "html", "markdown", "sarif", "pprof"] {
        let saved = tempfile::NamedTempFile::new().unwrap();
        succeed(
            c2c_live()
                .args(["report", "--format", format, "-i"])
                .arg(&file)
                .arg("-o")
                .arg(saved.path()),
        );
        let plain = Command::new("sh")
            .args(["-c", "zcat <\"$0\" || cat \"$0\""])
            .arg(saved.path())
            .output();
        assert!(stdout(&plain.unwrap()).contains("real Arm hardware"), "{format}");
    }
}

/// Returns where each frame's body lies. This and [`framed`] follow
/// docs/internals/journal-format.md, and not our own reader.
pub fn frames(journal: &[u8]) -> Vec<Range<usize>> {
    let after = |start: usize| {
        let head = journal.get(start..)?.first_chunk::<12>()?;
        Some(start + 12..start + 12 + u32::from_le_bytes(*head.first_chunk()?) as usize)
    };
    std::iter::successors(after(HEADER_BYTES), |body| after(body.end)).collect()
}

pub fn entries(journal: &[u8]) -> Vec<u8> {
    frames(journal).into_iter().flat_map(|body| zstd::decode_all(&journal[body]).unwrap()).collect()
}

fn framed(header: &[u8], entries: &[u8]) -> Vec<u8> {
    let packed = zstd::encode_all(entries, 1).unwrap();
    let facts = [packed.len() as u32, crc32fast::hash(&packed)].map(u32::to_le_bytes).concat();
    [header, &facts, &crc32fast::hash(&facts).to_le_bytes(), &packed].concat()
}

#[test]
fn nonsense_behind_sound_checksums_gets_an_answer_within_a_memory_cap() {
    let _busy = busy();
    let journals = [fixture(), in_repository("tests/fixtures/measured/ticket-queue.c2c")];
    let journals = journals.map(|path| fs::read(path).unwrap()).map(|it| (entries(&it), it));
    let file = tempfile::NamedTempFile::new().unwrap();
    let (mut random, mut opened) = (fastrand::Rng::with_seed(7), 0);
    for round in 0..300 {
        let (original, journal) = &journals[round % 2];
        let (mut entries, at) = (original.clone(), random.usize(..original.len()));
        // A number ends at its first byte below 128, so this makes a huge one of it.
        let longer = if random.bool() { vec![0xff; random.usize(..9)] } else { Vec::new() };
        let byte = entries[at] & 0x80 | random.u8(..128) >> random.u8(..7);
        entries.splice(at..=at, longer.into_iter().chain([byte]));
        fs::write(&file, framed(&journal[..HEADER_BYTES], &entries)).unwrap();
        let script = r#"ulimit -v 1000000; exec "$0" report --stdio --double-cl -i "$1""#;
        let output =
            Command::new("sh").args(["-c", script, BINARY]).arg(file.path()).output().unwrap();
        let said = stderr(&output);
        assert!(output.status.success() || said.contains("damaged"), "round {round}: {said}");
        assert!(!output.stdout.contains(&0x1b), "round {round}");
        opened += usize::from(output.status.success());
    }
    assert!(opened > 60, "only {opened} got past the reader");
}
