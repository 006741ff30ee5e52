//! Compares Go's own table with the DWARF of the same program.

use std::path::Path;

use c2c_fields::Dataflows;
use c2c_isa::Operation;
use c2c_names_wire::Depth;
use c2c_runtimes::runtime_in_binary;
use c2c_symbols::{BinaryRef, ElfBinary, ElfCandidate, SourceFrame, leak};

use super::corpus::{Scores, score, show};
use super::program::{TestDir, newest};
use super::{overwrite, section};

/// Returns the build commands for Debian's Go and for the newest.
fn builders() -> Vec<String> {
    let newest = newest("NEWEST_GO").map(|root| root.join("bin/go").display().to_string());
    let compilers = ["go".into()].into_iter().chain(newest);
    let cache = std::env::temp_dir().join(format!("c2c-live-go-cache-{}", nix::unistd::geteuid()));
    compilers.map(|go| format!("CC=gcc GOCACHE={} {go} build", cache.display())).collect()
}

fn open(path: &Path) -> BinaryRef {
    let elf = ElfCandidate::new(std::fs::File::open(path).unwrap()).unwrap().keep().unwrap();
    leak(ElfBinary::new(path, elf, runtime_in_binary))
}

/// Returns some of the instructions of Go's own functions. The assembler's padding is left out,
/// since it has no line of its own.
fn addresses(binary: &ElfBinary) -> Vec<u64> {
    let (start, text) = binary.elf.placed_section(".text");

    let function_at = |address| binary.runtime_at(address).unwrap()?.function_at(address);
    let starts = (start..start + text.len() as u64).step_by(32);
    let mut functions: Vec<_> = starts.filter_map(function_at).collect();
    functions.dedup();
    let instructions = functions.into_iter().flat_map(|function| {
        let code =
            &binary.code_at(function.start).unwrap()[..(function.end - function.start) as usize];
        c2c_isa::NATIVE.lift(code, function.start).filter(|it| it.operation != Operation::Padding)
    });
    instructions.step_by(19).map(|instruction| instruction.address).collect()
}

#[test]
fn the_table_gives_the_lines_and_inlined_calls_that_dwarf_does() {
    let kinds = ["", "-buildmode=pie", "-buildmode=pie -ldflags=-linkmode=external"];
    for (go, flags) in builders().iter().flat_map(|go| kinds.map(|flags| (go, flags))) {
        let script = format!("{go} {flags} -o program $CORPUS/locks.go; strip program -o stripped");
        let Some(directory) = TestDir::after(&script) else { continue };
        let [described, stripped] = ["program", "stripped"].map(|name| open(&directory.path(name)));
        let (mut compared, mut inlined) = (0, 0);
        for address in addresses(described) {
            let [truth, found] =
                [described, stripped].map(|it| it.frames(address).unwrap_or_default());
            // The two spell generic and assembled functions differently, and DWARF leaves out what
            // was inlined into a wrapper.
            let is_plain = |it: &SourceFrame| {
                !it.function.contains('[')
                    && it.path.as_ref().is_some_and(|it| it.extension() == Some("go".as_ref()))
            };
            if !truth.is_empty() && !found.is_empty() && truth.iter().chain(&found).all(is_plain) {
                assert_eq!(found, truth, "{go} {flags}: {address:#x}");
                (compared, inlined) = (compared + 1, inlined + usize::from(found.len() > 1));
            }
        }
        println!("{go} {flags}: {compared} addresses, {inlined} in inlined calls");
        assert!(compared * 10 > addresses(described).len() * 7 && inlined * 10 > compared);
    }
}

/// This rearranges an older release's program as Go 1.27 lays out `moduledata`.
#[test]
fn inlined_calls_are_found_wherever_moduledata_has_their_address() {
    let Some(go) = builders().into_iter().nth(1) else { return };
    let script = format!("{go} -ldflags='-s -w' -o program $CORPUS/locks.go");
    let directory = TestDir::after(&script).unwrap();
    let [path, moved] = ["program", "moved"].map(|name| directory.path(name));
    let mut bytes = std::fs::read(&path).unwrap();
    let (module, _) = section(&bytes, ".go.module");
    let (words, _) = bytes[module as usize..].as_chunks_mut::<8>();
    // Three words of sizes and offsets now come before `rodata` and `gofunc`.
    words.copy_within(39..42, 42);
    words[39..42].fill(0x1000_u64.to_le_bytes());
    std::fs::write(&moved, bytes).unwrap();

    let [original, moved] = [path, moved].map(|it| open(&it));
    let frames = |binary: &ElfBinary| {
        Vec::from_iter(addresses(original).iter().map(|it| binary.frames(*it)))
    };
    assert!(frames(original).iter().flatten().any(|it| it.len() > 1));
    assert!(frames(moved) == frames(original));
}

#[test]
fn the_takers_of_a_stripped_programs_locks_are_named() {
    let mut totals = Scores::new();
    for go in builders() {
        score(&format!("{go} -ldflags='-s -w' -o program $CORPUS/locks.go #"), &mut totals);
    }
    show("stripped Go", &totals);
    assert!(totals.values().all(|score| score.is_good()));
}

#[test]
fn a_damaged_table_costs_names_and_says_so() {
    let script = format!("{} -ldflags='-s -w' -o program $CORPUS/locks.go", builders()[0]);
    let Some(directory) = TestDir::after(&script) else { return };
    let path = directory.path("program");
    let (addresses, sound) = (addresses(open(&path)), std::fs::read(&path).unwrap());
    let (start, size) = section(&sound, ".gopclntab");
    let (mut random, mut lost) = (fastrand::Rng::with_seed(9), 0);
    for round in 0..60 {
        // Every other round damages the header, and the rest damage the whole table.
        let (within, count) = if round % 2 == 0 { (72, 2) } else { (size, 5000) };
        let damaged = overwrite(&sound, &[(start, within)], count, &mut random);
        let path = directory.path(&round.to_string());
        std::fs::write(&path, damaged).unwrap();
        let (binary, mut flows) = (open(&path), Dataflows::default());
        for &address in addresses.iter().step_by(10) {
            let name = flows.code_name(binary, address, Depth::Everything);
            assert!(name.symbol.is_some() || name.unnamed.is_some());
            lost += usize::from(name.unnamed.is_some_and(|why| why.contains(".gopclntab")));
            let rule = binary.runtime_at(address).ok().and_then(|it| it?.frame_rule(address));
            assert!(rule.is_none_or(|rule| rule.size >= 8));
        }
    }
    assert!(lost > 0, "the damage never mattered");
}
