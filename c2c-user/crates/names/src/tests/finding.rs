//! Checks that debug information is found where it really is, and never taken from another build.

use std::process::Command;

use c2c_model::{Address, BuildId, KernelAnchor, RunOrigin, Text};
use c2c_names_wire::{ChildSetup, CodeSite, Depth, FileSource};
use c2c_symbols::running_build_id;

use super::program::{TestDir, Tracee, have};
use super::{is_named, last_used, new_parser, parser_with, spelled, split, split_as_root};

const LINK: &str = "objcopy --add-gnu-debuglink=program.debug program";
const OTHER_BUILD: &str = "gcc -g -O1 $FLAGS $CORPUS/fields.c -o program.debug";

fn searching(directory: &TestDir) -> ChildSetup {
    ChildSetup { debug_dirs: vec![directory.path("debug").into()], ..ChildSetup::default() }
}

#[test]
fn debug_files_are_found_by_link_and_by_build_id() {
    let no_id = "-Wl,--build-id=none";
    for (flags, place, found) in [
        ("", "rm program.debug".to_owned(), false),
        ("", format!("{LINK}; mkdir .debug; mv program.debug .debug"), true),
        ("", "mkdir -p $(dirname debug/$by_id); mv program.debug debug/$by_id.debug".into(), true),
        ("", "mkdir debug; objcopy --compress-debug-sections=zlib program.debug debug/program; rm program.debug".into(), true),
        ("", "mkdir -p debug/app/usr; ln -s .. debug/app/up; mv program.debug debug/app/usr/any".into(), true),
        ("", "objcopy --compress-debug-sections=zstd program.debug".into(), true),
        ("", format!("{LINK}; {OTHER_BUILD}"), false),
        (no_id, LINK.into(), true),
        (no_id, format!("{LINK}; {OTHER_BUILD}"), false),
    ] {
        let Some(directory) = split(flags, &place) else { continue };
        let is_found = is_named(&mut directory.start("program"), searching(&directory));
        assert_eq!(is_found, found, "{flags} {place}");
    }
}

#[test]
fn a_container_is_searched_within_its_own_root() {
    // An absolute link, as debug packages have, leads to the container's file.
    let place = "mkdir -p $(dirname usr/lib/debug/$by_id); mv program.debug only-in-here
        ln -s /only-in-here usr/lib/debug/$by_id.debug";
    let Some(directory) = split_as_root("-static", place) else { return };
    let mut chroot = Command::new("/usr/sbin/chroot");
    let mut program = Tracee::run(chroot.arg(directory.path("")).arg("/program"));
    assert!(is_named(&mut program, ChildSetup::default()));
}

#[test]
fn names_outlive_the_process_and_its_file_but_not_an_overwrite() {
    let script = "gcc -g $CORPUS/fields.c -o program; gcc -g -O1 $CORPUS/fields.c -o other";
    for (change, expected) in [
        ("rm program", Some("Config.last_used")),
        ("mv other program", Some("Config.last_used")),
        ("sleep 0.05; cat other >program", None),
    ] {
        let Some(directory) = TestDir::after(script) else { continue };
        let mut program = directory.start("program");
        program.trace();
        directory.run(change);
        let name = last_used(&mut program, ChildSetup::default());
        assert_eq!(spelled(&name.accessed[0]).as_deref(), expected, "{change}");
    }
}

#[test]
fn with_symbols_alone_a_global_has_an_offset_and_a_remedy() {
    let Some(directory) = TestDir::build("gcc -O2 $CORPUS/fields.c") else { return };
    let name = last_used(&mut directory.start("program"), ChildSetup::default());
    assert_eq!(&*name.objects[0], "config");
    assert_eq!(spelled(&name.accessed[0]).unwrap(), "config+8");
    assert!(name.unnamed.unwrap().contains("compile with -g"));
}

/// This script builds a program with a known id, and writes the address of its function `push` to a
/// file.
const RECORDED: &str = "gcc -g -O2 -Wl,--build-id=0xabcdef $CORPUS/fields.c -o program
    nm program | sed -n 's/ T push$//p' >push";
const RECORDED_ID: [u8; 3] = [0xab, 0xcd, 0xef];

#[test]
fn a_recording_is_named_only_from_the_recorded_build() {
    let other = "gcc -g -O2 $CORPUS/fields.c -o program";
    let cached = "mkdir -p debug/.build-id/ab/cdef; mv program debug/.build-id/ab/cdef/elf";
    for (change, id, note) in [
        (String::new(), true, None),
        (format!("{cached}; {other}"), true, None),
        (other.into(), true, Some("with build id abcdef is not on this machine")),
        ("rm program; mkfifo program".into(), true, Some("is not on this machine")),
        (String::new(), false, Some("has no build id")),
    ] {
        let Some(directory) = TestDir::after(&format!("{RECORDED}\n{change}")) else { return };
        let file = FileSource {
            path: directory.path("program").into(),
            build_id: id.then(|| RECORDED_ID.into()),
            ..FileSource::default()
        };
        let offset = std::fs::read_to_string(directory.path("push")).unwrap();
        let offset = u64::from_str_radix(offset.trim(), 16).unwrap();
        let origin = RunOrigin::Recording { kernel_build_id: None, kernel_anchor: None };
        let mut parser = parser_with(ChildSetup { origin, ..searching(&directory) });
        let name = parser.code(&CodeSite::File { file, offset, depth: Depth::Everything });
        assert_eq!(name.symbol.as_deref(), note.is_none().then_some("push"), "{change}");
        let notes = parser.loader.notes;
        assert!(note.is_none_or(|note| notes[0].contains(note)), "{notes:?}");
    }
}

fn kernel_function(setup: ChildSetup, address: u64) -> Option<Text> {
    let site = CodeSite::Kernel { address: Address(address), depth: Depth::Everything };
    parser_with(setup).code(&site).symbol
}

fn recorded_kernel(id: Vec<u8>, symbol: &str, address: u64) -> ChildSetup {
    let kernel_anchor = Some(KernelAnchor { symbol: symbol.into(), address: Address(address) });
    let origin = RunOrigin::Recording { kernel_build_id: Some(BuildId(id)), kernel_anchor };
    ChildSetup { origin, ..ChildSetup::default() }
}

#[test]
fn kallsyms_names_a_recording_only_of_this_kernel_at_this_address() {
    let kallsyms = std::fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    let line =
        kallsyms.lines().find(|line| line.ends_with(" T schedule") && !line.starts_with('0'));
    let running = running_build_id(&new_parser().loader.files);
    if !have(line.is_some() && running.is_some(), "the addresses in /proc/kallsyms") {
        return;
    }
    let (id, address) = (running.unwrap(), u64::from_str_radix(&line.unwrap()[..16], 16).unwrap());
    let named = |setup| kernel_function(setup, address + 1);
    let schedule = Some("schedule".into());
    assert_eq!(named(ChildSetup::default()), schedule);
    assert_eq!(named(recorded_kernel(id.clone(), "schedule", address)), schedule);
    // perf's cache may hold this build's symbols, and then they are moved to fit.
    assert_ne!(named(recorded_kernel(id, "schedule", address + (2 << 20))), schedule);
    assert_eq!(named(recorded_kernel(vec![1; 20], "schedule", address)), None);
}

#[test]
fn a_vmlinux_is_moved_to_the_recorded_address_and_refused_if_another_build() {
    const LOADED: u64 = 0xffff_ffff_9a00_0000;

    let Some(directory) = TestDir::after(RECORDED) else { return };
    let setup = |id: &[u8]| ChildSetup {
        vmlinux: Some(directory.path("program").into()),
        ..recorded_kernel(id.into(), "push", LOADED)
    };
    assert_eq!(kernel_function(setup(&RECORDED_ID), LOADED).as_deref(), Some("push"));
    assert_eq!(kernel_function(setup(&[1, 2, 3]), LOADED), None);
}
