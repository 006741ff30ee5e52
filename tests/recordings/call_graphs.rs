//! Stacks from `--call-graph dwarf` and `lbr`, beside those that the real perf prints. Each sample
//! has a line of its own, so that its stack can be found again.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::report;
use super::writer::{INTEL, Machine, Mapping, Sample, Stacks};
use crate::support::running::compile;
use crate::support::{have_program, json, live, succeed};
use crate::verdicts::items;

const LOCAL_HITM: u64 = 0x106_6880_0842;
const DATA: u64 = 0x10_0000_0000;

/// By a sample's address, and innermost first.
type Frames<T> = BTreeMap<u64, Vec<T>>;

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

/// Each frame's address and function.
fn perfs(file: &Path, flags: &[&str]) -> Frames<(u64, String)> {
    let mut perf = Command::new("perf");
    perf.args(["script", "--no-inline", "-F", "addr,ip,sym", "-i"]).arg(file).args(flags);
    let text = succeed(perf.env_remove("DEBUGINFOD_URLS"));
    let samples = text.split("\n\n").filter_map(|sample| {
        let mut lines = sample.lines().map(str::split_whitespace);
        let address = hex(lines.next()?.next()?);
        let frames = lines.filter_map(|mut it| Some((hex(it.next()?), it.next()?.to_owned())));
        Some((address, frames.collect()))
    });
    samples.collect()
}

fn ours(file: &Path, flags: &[&str]) -> Frames<Value> {
    let snapshot = json(report(file).args(["--json", "--show-all"]).args(flags));
    let lines = items(&snapshot["lines"]).chain(items(&snapshot["other_lines"])).map(|line| {
        let access = &line["accesses"][0];
        let list = |key| access[key].as_array().into_iter().flatten();
        let frames = list("via").chain([access]).chain(list("callers"));
        (hex(line["address"].as_str().unwrap()), frames.cloned().collect())
    });
    lines.collect()
}

/// These machines sample only time, so each sample is made into a load that hit a modified line.
fn make_memory_samples(file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    let words = bytes.as_chunks_mut::<8>().0;
    let [mut at, length] = [5, 6].map(|index| u64::from_le_bytes(words[index]) as usize / 8);
    let (end, mut address) = (at + length, DATA);
    while at < end {
        let header = u64::from_le_bytes(words[at]);
        let next = at + (header >> 48) as usize / 8;
        if header as u32 == 9 {
            (words[at + 4], words[next - 1]) = (address.to_le_bytes(), LOCAL_HITM.to_le_bytes());
            address += 64;
        }
        at = next;
    }
    fs::write(file, bytes).unwrap();
}

#[test]
fn copied_stacks_unwind_as_perfs_do() {
    let Some(_alone) = live().filter(|_| have_program("perf")) else { return };
    let directory = tempfile::tempdir().unwrap();
    let (program, file) =
        (compile("server", &["-DTWO"], directory.path()), directory.path().join("perf.data"));
    let flags = "record -N -e cpu-clock:u -F 400 -d --sample-cpu --call-graph dwarf -o";
    succeed(Command::new("perf").args(flags.split(' ')).arg(&file).arg(program).arg("1"));
    make_memory_samples(&file);

    let own = ["table_insert", "log_append", "handle_request", "serve"];
    let (ours, mut deep) = (ours(&file, &[]), 0);
    for (address, frames) in perfs(&file, &[]) {
        let theirs = frames.iter().map(|(_, name)| name.as_str()).filter(|it| own.contains(it));
        let theirs = Vec::from_iter(theirs);
        let names = ours[&address].iter().filter_map(|frame| {
            let outermost = frame["inlined_into"].as_array().and_then(|all| all.last());
            outermost.unwrap_or(&frame["symbol"]).as_str()
        });
        if theirs.last() == Some(&"serve") {
            let names = Vec::from_iter(names.filter(|it| own.contains(it)));
            assert_eq!(names, theirs, "{frames:x?} {:#?}", ours[&address]);
            deep += usize::from(theirs.len() == 3);
        }
    }
    assert!(deep > 10, "only {deep} stacks were worth comparing");
}

#[test]
fn branch_stacks_are_read_and_stitched_as_perfs_are() {
    if !have_program("perf") {
        return;
    }
    const RING: usize = 8;
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut random = fastrand::Rng::with_seed(13);
    let machine = Machine { stacks: Stacks::Branches { ring: RING }, ..INTEL };
    let written = machine.write(file.path(), &[], |records| {
        let (start, bytes, name) = (0x40_0000, 1 << 24, "//anon");
        records.map(1, Mapping { start, bytes, offset: 0, name, inode: 0, mode: "r-xp" })?;
        let mut stacks = [Vec::new(), Vec::new()];
        (0..400).try_for_each(|index| {
            let tid = random.u32(1..=2);
            let stack = &mut stacks[tid as usize - 1];
            stack.drain(..random.usize(..4).min(stack.len()));
            for _ in 0..random.usize(..5).min(30 - stack.len()).max(usize::from(stack.is_empty())) {
                stack.insert(0, start + random.u64(..bytes));
            }
            let (address, code) = (DATA + 64 * index, start);
            let sample = Sample { pid: 1, tid, code, address, callers: stack, ..Sample::default() };
            records.sample(Sample { data_src: LOCAL_HITM, cycles: 100, ..sample })
        })
    });
    written.unwrap();

    for (flags, is_stitched) in [(&[][..], false), (&["--stitch-lbr"], true)] {
        let (ours, theirs) = (ours(file.path(), flags), perfs(file.path(), flags));
        assert_eq!((ours.len(), theirs.len()), (400, 400));
        for (address, frames) in &theirs {
            // We keep the address after a call's first byte, and perf that of the byte.
            let callers = ours[address].iter().skip(1);
            let calls = callers.map(|it| hex(it["address"].as_str().unwrap()) - 1);
            let expected = Vec::from_iter(frames.iter().skip(1).map(|(call, _)| *call));
            assert_eq!(Vec::from_iter(calls), expected, "{flags:?} at {address:x}");
        }
        assert_eq!(theirs.values().any(|frames| frames.len() > RING + 1), is_stitched);
    }
}
