//! Debug information is found where it really is, and never taken from another build.

use std::path::Path;
use std::process::Command;

use c2c_model::{Address, BuildId, KernelAnchor, RunOrigin};
use c2c_names_wire::{ChildSetup, CodeSite, Depth, FileSource};
use c2c_symbols::running_build_id;

use super::program::{Tracee, have, no_live_test, shell};
use super::{is_named, last_used, new_parser, parser_with, spelled, split};

const LINK: &str = "objcopy --add-gnu-debuglink=program.debug program";
const OTHER_BUILD: &str = "gcc -g -O1 $FLAGS $CORPUS/fields.c -o program.debug";

fn searching(directory: &Path) -> ChildSetup {
    ChildSetup { debug_dirs: vec![directory.join("debug").into()], ..ChildSetup::default() }
}

#[test]
fn debug_files_are_found_by_link_and_by_build_id() {
    let _quiet = no_live_test();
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
        let directory = tempfile::tempdir().unwrap();
        if split(directory.path(), flags, &place) {
            let mut program = Tracee::start(directory.path().join("program"));
            assert_eq!(is_named(&mut program, searching(directory.path())), found, "{flags} {place}");
        }
    }
}

#[test]
fn a_container_is_searched_within_its_own_root() {
    let (_quiet, directory) = (no_live_test(), tempfile::tempdir().unwrap());
    // An absolute link, as debug packages have, leads to the container's file.
    let place = "mkdir -p $(dirname usr/lib/debug/$by_id); mv program.debug only-in-here
        ln -s /only-in-here usr/lib/debug/$by_id.debug";
    if have(nix::unistd::geteuid().is_root(), "root") && split(directory.path(), "-static", place) {
        let mut program =
            Tracee::run(Command::new("/usr/sbin/chroot").arg(directory.path()).arg("/program"));
        assert!(is_named(&mut program, ChildSetup::default()));
    }
}

#[test]
fn names_outlive_the_process_and_its_file_but_not_an_overwrite() {
    let _quiet = no_live_test();
    for (change, named) in [
        ("rm program", true),
        ("mv other program", true),
        ("sleep 0.05; cat other >program", false),
    ] {
        let directory = tempfile::tempdir().unwrap();
        if shell(
            directory.path(),
            "gcc -g $CORPUS/fields.c -o program; gcc -g -O1 $CORPUS/fields.c -o other",
        ) {
            let mut program = Tracee::start(directory.path().join("program"));
            program.trace();
            shell(directory.path(), change);
            let name = last_used(&mut program, ChildSetup::default());
            assert_eq!(
                spelled(&name.accessed[0]).as_deref(),
                named.then_some("Config.last_used"),
                "{change}"
            );
        }
    }
}

#[test]
fn with_symbols_alone_a_global_has_an_offset_and_the_cure() {
    let (_quiet, directory) = (no_live_test(), tempfile::tempdir().unwrap());
    if shell(directory.path(), "gcc -O2 $CORPUS/fields.c -o program") {
        let name =
            last_used(&mut Tracee::start(directory.path().join("program")), ChildSetup::default());
        assert_eq!(
            (name.objects.first().map(|it| &**it), spelled(&name.accessed[0]).as_deref()),
            (Some("config"), Some("config+8"))
        );
        assert!(name.unnamed.unwrap().contains("compile with -g"));
    }
}

/// A build with a known id, whose `push` is at a known offset and address.
const RECORDED: &str = "gcc -g -O2 -Wl,--build-id=0xabcdef $CORPUS/fields.c -o program
    nm program | sed -n 's/ T push$//p' >push";
const RECORDED_ID: [u8; 3] = [0xab, 0xcd, 0xef];

#[test]
fn a_recording_is_named_only_from_the_recorded_build() {
    let _quiet = no_live_test();
    let other = "gcc -g -O2 $CORPUS/fields.c -o program";
    let cached = "mkdir -p debug/.build-id/ab/cdef; mv program debug/.build-id/ab/cdef/elf";
    for (change, id, note) in [
        (String::new(), true, None),
        (format!("{cached}; {other}"), true, None),
        (other.into(), true, Some("with build id abcdef is not on this machine")),
        ("rm program; mkfifo program".into(), true, Some("is not on this machine")),
        (String::new(), false, Some("has no build id")),
    ] {
        let directory = tempfile::tempdir().unwrap();
        if !shell(directory.path(), &format!("{RECORDED}\n{change}")) {
            return;
        }
        let file = FileSource {
            path: directory.path().join("program").into(),
            build_id: id.then(|| RECORDED_ID.into()),
            ..FileSource::default()
        };
        let offset = u64::from_str_radix(
            std::fs::read_to_string(directory.path().join("push")).unwrap().trim(),
            16,
        )
        .unwrap();
        let mut parser = parser_with(ChildSetup {
            origin: RunOrigin::Recording { kernel_build_id: None, kernel_anchor: None },
            ..searching(directory.path())
        });
        let name = parser.code(&CodeSite::File { file, offset, depth: Depth::Everything });
        assert_eq!(name.symbol.as_deref(), note.is_none().then_some("push"), "{change}");
        assert!(
            note.is_none_or(|note| parser.loader.notes[0].contains(note)),
            "{:?}",
            parser.loader.notes
        );
    }
}

fn kernel_function(setup: ChildSetup, address: u64) -> Option<String> {
    let name = parser_with(setup)
        .code(&CodeSite::Kernel { address: Address(address), depth: Depth::Everything });
    name.symbol.map(|symbol| symbol.to_string())
}

fn recorded_kernel(id: Vec<u8>, symbol: &str, address: u64) -> ChildSetup {
    let kernel_anchor = Some(KernelAnchor { symbol: symbol.into(), address: Address(address) });
    ChildSetup {
        origin: RunOrigin::Recording { kernel_build_id: Some(BuildId(id)), kernel_anchor },
        ..ChildSetup::default()
    }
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
    assert_eq!(named(ChildSetup::default()).as_deref(), Some("schedule"));
    assert_eq!(
        named(recorded_kernel(id.clone(), "schedule", address)).as_deref(),
        Some("schedule")
    );
    // perf's cache may hold this build's symbols, and then they are moved to fit.
    assert_ne!(
        named(recorded_kernel(id, "schedule", address + (2 << 20))).as_deref(),
        Some("schedule")
    );
    assert_eq!(named(recorded_kernel(vec![1; 20], "schedule", address)), None);
}

#[test]
fn a_vmlinux_is_moved_to_the_recorded_address_and_refused_if_another_build() {
    const LOADED: u64 = 0xffff_ffff_9a00_0000;
    let (_quiet, directory) = (no_live_test(), tempfile::tempdir().unwrap());
    if shell(directory.path(), RECORDED) {
        let vmlinux = Some(directory.path().join("program").into_os_string());
        let setup = |id: &[u8]| ChildSetup {
            vmlinux: vmlinux.clone(),
            ..recorded_kernel(id.into(), "push", LOADED)
        };
        assert_eq!(kernel_function(setup(&RECORDED_ID), LOADED).as_deref(), Some("push"));
        assert_eq!(kernel_function(setup(&[1, 2, 3]), LOADED), None);
    }
}
