//! Checks what happens when we are root, and the target's owner decides what lies at the paths that
//! we read.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use c2c_names_wire::ChildSetup;

use super::program::{TestDir, TracedAccess, Tracee};
use super::{is_named, last_used, new_parser, spelled, split_as_root};

const NOBODY: u32 = 65534;

fn as_nobody(directory: &TestDir) -> Tracee {
    Tracee::run(Command::new(directory.path("program")).uid(NOBODY).gid(NOBODY))
}

/// Each script puts something at `$place`, given a valid file in `sound`. The flag says whether the
/// result may be used.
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
    let Some(directory) = split_as_root("", "chmod 755 .; mv program.debug sound") else { return };
    let mut program = as_nobody(&directory);
    for (script, usable) in SUBSTITUTES {
        assert!(directory.run(&format!("place=$PWD/program.debug; rm -f $place; {script}")));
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
    let Some(directory) = split_as_root("", "chmod 755 .") else { return };
    let sound = b"1000 100 replaced\nnonsense\n0x1000 0x20 Cache.get\x1b[2J \xff\n2000 ffffffffffffffff x\n";
    std::fs::write(directory.path("sound"), sound).unwrap();
    let mut program = as_nobody(&directory);
    let map = Removed(format!("/tmp/perf-{}.map", program.id()).into());
    let another_users = ("cp sound $place", false);
    let an_earlier_processes =
        ("cp sound $place; chown 65534 $place; touch -d yesterday $place", false);
    for (script, usable) in SUBSTITUTES.into_iter().chain([another_users, an_earlier_processes]) {
        assert!(directory.run(&format!("place={}; rm -f $place; {script}", map.0.display())));
        let name = new_parser().code(&program.jit_site(0x1010));
        let expected = usable.then_some("Cache.get\\u{1b}[2J \u{fffd}");
        assert_eq!(name.symbol.as_deref(), expected, "{script}");
        assert!(usable || name.unnamed.unwrap().contains("Compiler.perfmap"));
    }
}

#[test]
fn a_link_from_a_file_with_its_own_debug_information_is_not_followed() {
    let script = "gcc -g -O2 $CORPUS/fields.c -o program; echo >trap; printf '%s\\0id' $PWD/trap >link
        objcopy --add-gnu-debuglink=trap --add-section .gnu_debugaltlink=link program; rm trap; mkfifo trap";
    let Some(directory) = TestDir::after(script) else { return };
    let mut program = directory.start("program");
    let code = program.trace().first().unwrap().code.unwrap();
    let name = new_parser().code(&program.site(code));
    assert!(name.source.unwrap().starts_with("fields.c:"));
}

#[test]
fn escapes_in_symbols_fields_and_source_paths_stay_text() {
    let script = r#"gcc -g -O2 -S $CORPUS/fields.c
        sed -i 's/"last_used"/"last\\033[2J"/; s/"touch_globals"/"touch\\n\\007"/; s/fields\.c"/f\\033]0;.c"/' fields.s
        gcc fields.s -o program"#;
    let Some(directory) = TestDir::after(script) else { return };
    let mut program = directory.start("program");
    let is_last_used =
        |access: &&TracedAccess| program.field(access).unwrap().names == "Config.last_used";
    let code = program.trace().iter().find(is_last_used).unwrap().code.unwrap();
    let name = new_parser().code(&program.site(code));
    assert_eq!(name.symbol.as_deref(), Some("touch\\n\\u{7}"));
    assert!(name.source.unwrap().starts_with("f\\u{1b}]0;.c:"));
    let name = last_used(&mut program, ChildSetup::default());
    assert_eq!(spelled(&name.accessed[0]).unwrap(), "Config.last\\u{1b}[2J");
}
