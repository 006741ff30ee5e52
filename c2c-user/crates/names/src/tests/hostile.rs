//! We are root, and the target's owner decides what lies at the paths that we read.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use c2c_names_wire::ChildSetup;

use super::program::{TracedAccess, Tracee, have, no_live_test, shell};
use super::{is_named, last_used, new_parser, spelled, split};

const NOBODY: u32 = 65534;

fn as_nobody(directory: &Path) -> Tracee {
    Tracee::run(Command::new(directory.join("program")).uid(NOBODY).gid(NOBODY))
}

/// Scripts that put something at `$place`, given a sound file in `sound`, and whether it may be
/// used.
const SUBSTITUTES: [(&str, bool); 8] = [
    ("cp sound $place; chown 65534 $place", true),
    ("mkfifo $place", false),
    ("mknod $place c 1 5", false),
    ("ln -s /dev/zero $place", false),
    ("ln -s $place $place", false),
    ("truncate -s 100G $place; chown 65534 $place", false),
    ("cp sound secret; chmod 600 secret; ln -s $PWD/secret $place", false),
    (
        "mkdir -m 700 private; cp sound private; chown 65534 private/sound; ln -s $PWD/private/sound $place",
        false,
    ),
];

#[test]
fn what_stands_in_for_a_debug_file_neither_hangs_nor_leaks() {
    let (_quiet, directory) = (no_live_test(), tempfile::tempdir().unwrap());
    if !have(nix::unistd::geteuid().is_root(), "root")
        || !split(directory.path(), "", "chmod 755 .; mv program.debug sound")
    {
        return;
    }
    let mut program = as_nobody(directory.path());
    for (script, usable) in SUBSTITUTES {
        assert!(shell(
            directory.path(),
            &format!("place=$PWD/program.debug; rm -f $place; {script}")
        ));
        assert_eq!(is_named(&mut program, ChildSetup::default()), usable, "{script}");
    }
}

struct Removed(PathBuf);

impl Drop for Removed {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.0);
    }
}

#[test]
fn what_stands_in_for_a_perf_map_neither_hangs_nor_leaks() {
    let (_quiet, directory) = (no_live_test(), tempfile::tempdir().unwrap());
    if !have(nix::unistd::geteuid().is_root(), "root")
        || !split(directory.path(), "", "chmod 755 .")
    {
        return;
    }
    let sound = b"1000 100 replaced\nnonsense\n0x1000 0x20 Cache.get\x1b[2J \xff\n2000 ffffffffffffffff x\n";
    std::fs::write(directory.path().join("sound"), sound).unwrap();
    let mut program = as_nobody(directory.path());
    let map = Removed(format!("/tmp/perf-{}.map", program.id()).into());
    let another_users = ("cp sound $place", false);
    let an_earlier_processes =
        ("cp sound $place; chown 65534 $place; touch -d yesterday $place", false);
    for (script, usable) in SUBSTITUTES.into_iter().chain([another_users, an_earlier_processes]) {
        assert!(shell(
            directory.path(),
            &format!("place={}; rm -f $place; {script}", map.0.display())
        ));
        let name = new_parser().code(&program.jit_site(0x1010));
        assert_eq!(
            name.symbol.as_deref(),
            usable.then_some("Cache.get\\u{1b}[2J \u{fffd}"),
            "{script}"
        );
        assert!(usable || name.unnamed.unwrap().contains("Compiler.perfmap"));
    }
}

#[test]
fn a_link_from_a_file_with_its_own_debug_information_is_not_followed() {
    let (_quiet, directory) = (no_live_test(), tempfile::tempdir().unwrap());
    let script = "gcc -g -O2 $CORPUS/fields.c -o program; echo >trap; printf '%s\\0id' $PWD/trap >link
        objcopy --add-gnu-debuglink=trap --add-section .gnu_debugaltlink=link program; rm trap; mkfifo trap";
    if shell(directory.path(), script) {
        let mut program = Tracee::start(directory.path().join("program"));
        let code = program.trace().first().unwrap().code.unwrap();
        let name = new_parser().code(&program.site(code));
        assert!(name.source.unwrap().starts_with("fields.c:"));
    }
}

#[test]
fn escapes_in_symbols_fields_and_source_paths_stay_text() {
    let (_quiet, directory) = (no_live_test(), tempfile::tempdir().unwrap());
    let script = r#"gcc -g -O2 -S $CORPUS/fields.c
        sed -i 's/"last_used"/"last\\033[2J"/; s/"touch_globals"/"touch\\n\\007"/; s/fields\.c"/f\\033]0;.c"/' fields.s
        gcc fields.s -o program"#;
    if shell(directory.path(), script) {
        let mut program = Tracee::start(directory.path().join("program"));
        let is_last_used =
            |access: &&TracedAccess| program.field(access).unwrap().names == "Config.last_used";
        let code = program.trace().iter().find(is_last_used).unwrap().code.unwrap();
        let name = new_parser().code(&program.site(code));
        assert_eq!(name.symbol.as_deref(), Some("touch\\n\\u{7}"));
        assert!(name.source.unwrap().starts_with("f\\u{1b}]0;.c:"));
        assert_eq!(
            spelled(&last_used(&mut program, ChildSetup::default()).accessed[0]).as_deref(),
            Some("Config.last\\u{1b}[2J")
        );
    }
}
