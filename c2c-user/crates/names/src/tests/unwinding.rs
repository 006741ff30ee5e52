//! Compares unwound copies of stacks with the calls that were seen to be made.

use std::os::unix::fs::FileExt;

use c2c_model::{Address, MemoryCopy, Pid, StackCopy, Time};
use rustc_hash::FxHashMap;

use super::program::{TestDir, Tracee};
use super::{new_parser, overwrite, section};
use crate::unwind::StackWalk;

/// Copies the stack at each instruction, and returns each copy with the true return addresses.
fn copies(program: &Tracee) -> Vec<(StackCopy, Vec<u64>)> {
    let mut copies = Vec::new();
    program.step(|step| {
        let (sp, mut bytes) = (Address(step.sp), vec![0; 2048]);
        let length = step.memory.read_at(&mut bytes, sp.0).unwrap();
        bytes.truncate(length);
        let copy = StackCopy {
            pid: Pid(0),
            time: Time(0),
            ip: Address(step.ip),
            stack_pointer: sp,
            frame_pointer: Address(step.fp),
            link: step.link.map(Address),
            code_mask: u64::MAX >> 16,
            stack: MemoryCopy { start: sp, bytes },
        };
        copies.push((copy, step.returns.clone()));
    });
    copies
}

#[derive(Debug, Default)]
struct WalkCounts {
    whole: usize,
    short: usize,
    wrong: usize,
    notes: Vec<c2c_model::Text>,
}

fn walk_all(program: &mut Tracee, copies: &[(StackCopy, Vec<u64>)]) -> WalkCounts {
    let (mut parser, mut known, mut outcome) =
        (new_parser(), FxHashMap::default(), WalkCounts::default());
    for (copy, truth) in copies.iter().filter(|(_, truth)| !truth.is_empty()) {
        let mut walk = StackWalk::new(copy);
        walk.advance(truth.len() + 1, |address| {
            let mut info = || program.site_if_mapped(address.0).map(|it| parser.frame(&it));
            Some(*known.entry(address).or_insert_with(|| info().unwrap_or_default()))
        });
        let found: Vec<_> = walk.frames.iter().skip(1).map(|address| address.0).collect();
        *match truth.strip_prefix(&found[..]) {
            Some([]) => &mut outcome.whole,
            Some(_) => &mut outcome.short,
            None => &mut outcome.wrong,
        } += 1;
    }
    WalkCounts { notes: parser.loader.notes, ..outcome }
}

fn walk_program(directory: &TestDir, name: &str) -> WalkCounts {
    let mut program = directory.start(name);
    let copies = copies(&program);
    walk_all(&mut program, &copies)
}

#[test]
fn a_stripped_program_is_unwound_from_any_instruction() {
    for build in [
        "gcc -O2 -s $CORPUS/locks.c",
        "gcc -O0 -s -static $CORPUS/locks.c",
        "clang++ -O2 -s $CORPUS/fields.cpp",
        "rustc --edition 2024 -Cstrip=symbols $CORPUS/locks.rs",
        "aarch64-linux-gnu-gcc -O2 -s -mbranch-protection=standard $CORPUS/locks.c",
        // Before Clang 15, its tables for Arm are right only between a prologue and an epilogue.
        "aarch64-linux-gnu-g++ -O0 -s $CORPUS/fields.cpp",
    ] {
        let Some(directory) = TestDir::build(build) else { continue };
        let outcome = walk_program(&directory, "program");
        let is_good = outcome.wrong == 0 && outcome.whole > 20 * outcome.short.max(5);
        assert!(is_good, "{build}: {outcome:?}");
    }
}

#[test]
fn go_is_unwound_by_its_own_table_on_arm64() {
    let build = "GOARCH=arm64 GOCACHE=$TARGET/go-cache go build -o program $CORPUS/locks.go #";
    let Some(directory) = TestDir::build(build) else { return };
    let mut program = directory.start("program");
    let (mut copies, mut parser) = (copies(&program), new_parser());
    // The runtime changes stacks, and makes calls that never return.
    copies.retain(|(copy, _)| {
        let name = program.site_if_mapped(copy.ip.0).and_then(|site| parser.code(&site).symbol);
        name.is_some_and(|name| name.starts_with("main.(") || name.starts_with("sync."))
    });
    copies.iter_mut().for_each(|(_, returns)| returns.truncate(1));
    let outcome = walk_all(&mut program, &copies);
    assert!(outcome.wrong == 0 && outcome.short == 0 && outcome.whole > 50, "{outcome:?}");
}

#[test]
fn a_missing_or_damaged_unwind_table_costs_callers_and_says_so() {
    let script = "gcc -O2 -fno-asynchronous-unwind-tables $CORPUS/locks.c -o without
        gcc -O2 $CORPUS/locks.c -o program";
    let Some(directory) = TestDir::after(script) else { return };
    let without = walk_program(&directory, "without");
    assert!(without.wrong == 0 && without.short > 0, "{without:?}");
    assert!(without.notes.iter().any(|note| note.contains("-fasynchronous-unwind-tables")));

    let sound = std::fs::read(directory.path("program")).unwrap();
    let sections = [".eh_frame", ".eh_frame", ".eh_frame_hdr"].map(|it| section(&sound, it));
    let (mut random, mut explained) = (fastrand::Rng::with_seed(3), 0);
    for _ in 0..100 {
        let damaged = overwrite(&sound, &sections, random.usize(1..20), &mut random);
        // A file that we wrote may still be open in another test's new child, and then cannot run.
        std::fs::write(directory.path("damaged"), damaged).unwrap();
        assert!(directory.run("cp damaged program"));
        let notes = walk_program(&directory, "program").notes;
        explained += usize::from(notes.iter().any(|it| it.contains("is damaged")));
    }
    assert!(explained > 0, "the damage never mattered");
}
