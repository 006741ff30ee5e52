//! What perf has no answer for, or a wrong one.

use std::fs;
use std::io;
use std::process::Command;

use object::{Object, ObjectSymbol};
use serde_json::json;
use tempfile::{NamedTempFile, tempdir};

use super::figures::{Figures, our_report};
use super::report;
use super::scenes::{CODE, HEAP, L1_HIT, LOCAL_HITM, NO_ACCESS, STORE_HIT, heap, start_process};
use super::writer::{INTEL, Machine, Mapping, Records, Sample, Stacks, padded, words};
use crate::support::{have_program, json, stderr, succeed};

fn sample(thread: u32, offset: u64, data_src: u64) -> Sample<'static> {
    let (address, physical) = (HEAP + offset, 0x1000 + offset);
    let who = Sample { pid: 100, tid: 100 + thread, cpu: thread, ..Sample::default() };
    Sample { code: CODE, address, physical, data_src, cycles: 100, ..who }
}

fn recording(machine: Machine, fill: impl FnOnce(&mut Records) -> io::Result<()>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    let fill = |records: &mut Records| start_process(records, 100).and_then(|()| fill(records));
    machine.write(file.path(), &[], fill).unwrap();
    file
}

fn repeat(records: &mut Records, times: usize, samples: &[Sample]) -> io::Result<()> {
    (0..times).try_for_each(|_| samples.iter().try_for_each(|sample| records.sample(*sample)))
}

#[test]
fn findings_get_verdicts_and_are_ranked_by_hitm() {
    let file = recording(INTEL, |records| {
        repeat(records, 20, &[sample(0, 0, STORE_HIT), sample(1, 8, LOCAL_HITM)])?;
        repeat(records, 30, &[sample(0, 256, STORE_HIT), sample(1, 256, LOCAL_HITM)])
    });
    let snapshot = json(report(file.path()).arg("--json"));
    let findings = snapshot["findings"].as_array().unwrap().iter();
    let found: Vec<_> =
        findings.map(|it| json!([it["verdict"], it["lines"], it["time_percent"]])).collect();
    let expected =
        json!([["true-sharing", ["0x10000100"], null], ["false-sharing", ["0x10000000"], null]]);
    assert_eq!(json!(found), expected);

    let gated = report(file.path()).args(["--fail-above", "5"]).output().unwrap();
    assert_eq!(gated.status.code(), Some(1));
    assert!(stderr(&gated).contains("a perf.data recording has none"));
}

#[test]
fn counters_of_their_own_beside_a_mutex_are_not_told_that_padding_will_not_help() {
    let file = recording(INTEL, |records| {
        (0..4).try_for_each(|thread| {
            let uses =
                |offset| [sample(thread, offset, LOCAL_HITM), sample(thread, offset, STORE_HIT)];
            repeat(records, 30, &uses(8 * u64::from(thread)))?;
            repeat(records, 25, &uses(32))
        })?;
        records.sample(sample(0, 512, LOCAL_HITM))
    });
    let snapshot = json(report(file.path()).arg("--json"));
    let [finding] = &snapshot["findings"].as_array().unwrap()[..] else { panic!("{snapshot:#}") };
    assert_eq!(finding["verdict"], "mixed");
    assert_eq!(finding["layout"], json!([0, 8, 16, 24, 32].map(|it| [format!("offset {it}")])));
    assert_eq!(snapshot["other_lines"][0]["address"], "0x10000200");
}

#[test]
fn double_cl_joins_the_halves_of_a_pair_and_pa_cnt_counts_lines() {
    let file = recording(INTEL, |records| {
        let moved = Sample { physical: 0x9048, ..sample(1, 72, LOCAL_HITM) };
        repeat(records, 5, &[sample(0, 0, STORE_HIT), sample(1, 72, LOCAL_HITM), moved])
    });
    let line = |flags| {
        let figures = Figures::parse(&our_report(file.path(), flags));
        let offsets = figures.pareto.values().flat_map(|line| &line.1).map(|row| row[5].clone());
        // The address, PA cnt and stores, then each row's offset.
        [0, 2, 9]
            .map(|cell| figures.lines[0][cell].clone())
            .into_iter()
            .chain(offsets)
            .collect::<Vec<_>>()
    };
    assert_eq!(line(""), ["0x10000040", "2", "0", "0x8"]);
    assert_eq!(line("--double-cl"), ["0x10000000", "2", "5", "0x0", "0x48"]);
}

#[test]
fn show_all_lifts_the_limit_on_small_lines() {
    let file = recording(INTEL, |records| {
        repeat(records, 1000, &[sample(1, 0, LOCAL_HITM)])?;
        records.sample(sample(1, 256, LOCAL_HITM))
    });
    let lines = |flags| Figures::parse(&our_report(file.path(), flags)).lines.len();
    assert_eq!([lines(""), lines("--show-all")], [1, 2]);
}

#[test]
fn memory_that_is_mapped_again_is_another_line() {
    let file = recording(INTEL, |records| {
        for inode in [7, 8] {
            records.map(100, Mapping { name: "/dev/shm/ring", inode, mode: "rw-s", ..heap() })?;
            repeat(records, inode as usize, &[sample(1, 0, LOCAL_HITM)])?;
        }
        Ok(())
    });
    let lines = Figures::parse(&our_report(file.path(), "")).lines;
    assert_eq!(Vec::from_iter(lines.iter().map(|line| &line[4])), ["8", "7"]);
}

#[test]
fn blind_hardware_is_not_a_clean_result() {
    let zen3 = Machine { cpuid: "AuthenticAMD,25,1,1", events: &["ibs_op//"], ..INTEL };
    let hit = sample(0, 0, L1_HIT);
    let empty = Sample { address: 0, data_src: NO_ACCESS, ..hit };
    for (machine, sample, count, throttles, words_of_report) in [
        (INTEL, hit, 500, 2, "No contention found"),
        (INTEL, hit, 20, 0, "Only 20 loads"),
        (INTEL, hit, 500, 100, "throttled"),
        (INTEL, empty, 500, 0, "no data addresses"),
        (zen3, hit, 500, 0, "Zen 3 cannot report"),
    ] {
        let file = recording(machine, |records| {
            (0..throttles).try_for_each(|_| records.raw(5, &words(&[0, 1, 1, 0, 0, 1, 0])))?;
            repeat(records, count, &[sample])
        });
        let text = succeed(&mut report(file.path())).replace('\n', " ");
        assert!(text.contains(words_of_report), "{text}");
        assert_ne!(text.contains("No contention found"), text.contains("Cannot tell"));
    }
}

/// The code of a small program that is not position-independent.
fn text_of(name: &str) -> Mapping<'_> {
    Mapping { start: 0x40_1000, bytes: 0x1000, offset: 0x1000, name, inode: 5, mode: "r-xp" }
}

/// The section that gives a program the build id `abab...`.
fn build_id_of(path: &str) -> (u64, Vec<u8>) {
    let entry = [&[0xff; 4][..], &[0xab; 20], &[0; 4], &padded(path)].concat();
    (2, [words(&[2 << 32 | (8 + entry.len() as u64) << 48]), entry].concat())
}

#[test]
fn the_sandbox_reads_compressed_and_supplementary_debug_information() {
    if !have_program("gcc") || !have_program("dwz") {
        return;
    }
    let home = tempdir().unwrap();
    let script = format!(
        "echo '#include <stdio.h>\nFILE *out;\nvoid push(void) {{ fflush(out); }}\nint main() {{}}' > queue.c
        gcc -g -no-pie -Wl,--build-id=0x{} queue.c -o queue; gcc -g -O1 queue.c -o other
        dwz -m $PWD/common.debug queue other; objcopy --compress-debug-sections=zstd queue
        grep -q common.debug queue; chmod 600 queue common.debug",
        "ab".repeat(20)
    );
    succeed(Command::new("sh").args(["-ec", &script]).current_dir(&home));
    let (program, file) = (home.path().join("queue"), home.path().join("perf.data"));
    let image = fs::read(&program).unwrap();
    let code = object::File::parse(&*image).unwrap().symbol_by_name("push").unwrap().address();
    let path = program.to_str().unwrap();
    let fill = |records: &mut Records| {
        records.map(100, text_of(path))?;
        repeat(records, 9, &[Sample { code, ..sample(0, 0, LOCAL_HITM) }])
    };
    INTEL.write(&file, &[build_id_of(path)], fill).unwrap();
    let text = succeed(&mut report(&file));
    assert!(text.contains("push") && text.contains("queue.c:3"), "{text}");
}

#[test]
fn a_mutex_does_not_make_true_sharing_of_the_counters_that_are_pooled_with_it() {
    if !have_program("gcc") {
        return;
    }
    let home = tempdir().unwrap();
    let (source, program) = (home.path().join("pool.c"), home.path().join("pool"));
    let code = "#include <pthread.h>\n_Alignas(64) pthread_mutex_t lock;\n_Alignas(64) long counts[2];\n\
        void bump(long *word) { ++*word; }\nint main() {}";
    fs::write(&source, code).unwrap();
    let id = format!("-Wl,--build-id=0x{}", "ab".repeat(20));
    succeed(
        Command::new("gcc").args(["-g", "-O2", "-no-pie", &id, "-o"]).args([&program, &source]),
    );
    let image = fs::read(&program).unwrap();
    let elf = object::File::parse(&*image).unwrap();
    let [lock, counts, bump] =
        ["lock", "counts", "bump"].map(|it| elf.symbol_by_name(it).unwrap().address());

    let (path, file) = (program.to_str().unwrap(), home.path().join("perf.data"));
    let fill = |records: &mut Records| {
        records.map(100, text_of(path))?;
        // Two pairs of threads use the mutex, each pair at a word of its own.
        for (thread, address, times) in [
            (0, lock, 9),
            (1, lock, 9),
            (2, lock + 16, 9),
            (3, lock + 16, 9),
            (0, counts, 15),
            (1, counts + 8, 15),
        ] {
            let at = |data_src| Sample { code: bump, address, ..sample(thread, 0, data_src) };
            repeat(records, times, &[at(LOCAL_HITM), at(STORE_HIT)])?;
            // In so long a run neither line is busy enough to stand alone.
            records.time += 10_000_000_000;
        }
        Ok(())
    };
    INTEL.write(&file, &[build_id_of(path)], fill).unwrap();
    let snapshot = json(report(&file).arg("--json"));
    let [finding] = &snapshot["findings"].as_array().unwrap()[..] else { panic!("{snapshot:#}") };
    assert_eq!(
        json!([finding["objects"], finding["verdict"]]),
        json!([["lock", "counts"], "mixed"])
    );
}

#[test]
fn names_and_callers_come_from_the_recorded_build_only() {
    if !have_program("gcc") {
        return;
    }
    let home = tempdir().unwrap();
    let (source, program) = (home.path().join("queue.c"), home.path().join("queue"));
    let code =
        "long n;\nvoid push(void) { n++; }\nvoid serve(void) { push(); }\nint main() { serve(); }";
    fs::write(&source, code).unwrap();
    let build = |id: &str| {
        let id = format!("-Wl,--build-id=0x{}", id.repeat(20));
        succeed(Command::new("gcc").args(["-g", "-no-pie", &id, "-o"]).args([&program, &source]));
    };
    build("ab");
    let image = fs::read(&program).unwrap();
    let elf = object::File::parse(&*image).unwrap();
    let inside = |name| elf.symbol_by_name(name).unwrap().address() + 4;

    let path = program.to_str().unwrap();
    let file = home.path().join("perf.data");
    let fill = |records: &mut Records| {
        records.map(100, text_of(path)).and_then(|()| records.map(100, heap()))?;
        let callers = [inside("serve"), 0x1234, inside("main")];
        repeat(
            records,
            9,
            &[Sample { code: inside("push"), callers: &callers, ..sample(0, 0, LOCAL_HITM) }],
        )
    };
    Machine { stacks: Stacks::Walked, ..INTEL }.write(&file, &[build_id_of(path)], fill).unwrap();
    let text = || succeed(report(&file).env("HOME", home.path()));
    let is_named = |text: String| text.contains("queue.c:2") && text.contains("100.0% from serve");
    assert!(is_named(text()), "{}", text());
    assert!(!text().contains(" main"), "the stack goes on past a frame in no mapping");

    build("cd");
    assert!(!text().contains("push") && text().replace('\n', "").contains(path), "{}", text());

    let cache = home.path().join(format!(".debug/.build-id/ab/{}", "ab".repeat(19)));
    fs::create_dir_all(&cache).and_then(|()| fs::write(cache.join("elf"), &image)).unwrap();
    assert!(is_named(text()), "{}", text());
}
