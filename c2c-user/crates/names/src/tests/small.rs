//! Tests the functions that need no compiled program.

use std::fs;

use c2c_dwarf::located;
use c2c_fields::add_result;
use c2c_isa::{Architecture, X86_64};
use c2c_model::{AddResult, Declaration, Language, Member, MemberKind, Record, Text};
use c2c_names_wire::{Credentials, FsView};
use c2c_runtimes::type_name;
use c2c_symbols::{demangled, find_structs};

use super::new_parser;

#[test]
fn only_mangled_names_are_demangled() {
    let names = ["w", "f", "Pi", "RNvC3app4work", "_Z4workw", "_ZN3app4work17h0123456789abcdefE"];
    let expected = [None, None, None, None, Some("work(wchar_t)"), Some("app::work")];
    assert_eq!(names.map(demangled), expected.map(|name| name.map(String::from)));
}

fn record(name: &str, language: Language) -> Record {
    let member = |name: &str| Member {
        declaration: Declaration { name: name.into(), ..Declaration::default() },
        kind: MemberKind::Field,
        offset: 0,
        bytes: 8,
        alignment: 8,
    };
    let (name, members) = (name.into(), ["hits", "misses"].map(member).into());
    Record { name, is_class: false, language, location: None, bytes: 16, alignment: 8, members }
}

#[test]
fn a_struct_is_found_by_its_name_and_all_its_members() {
    let rust = "// struct Stats { hits, misses }\npub struct Stats<T> {\n  /// Not misses.\n  \
        pub hits: T,\n  misses: T,\n}\nstruct StatsView { hits: u8, misses: u8 }\nstruct Stats;";
    assert_eq!(find_structs(rust, &record("Stats<u64>", Language::Rust)), [[2, 4, 5]]);
    let go = "func f(s *Stats) {}\ntype Stats[T any] struct {\n\thits, misses T\n}";
    assert_eq!(find_structs(go, &record("Stats[int]", Language::Go)), [[2, 3, 3]]);
}

#[test]
fn only_source_is_read_whatever_a_link_is_called() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    fs::write(path("main.c"), b"one\r\n\ttwo\x1b\r\nthr\xe9e\r\nfour\r\nfive\r\n").unwrap();
    fs::write(path("shadow"), "secret\n").unwrap();
    std::os::unix::fs::symlink(path("shadow"), path("link.c")).unwrap();
    nix::unistd::mkfifo(&path("pipe.c"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let view = FsView { root: None, owner: Some(Credentials::of(&path("").metadata().unwrap())) };
    let sources = new_parser().sources;
    let around = |name, line| sources.around(&view, &located(&path(name), line).unwrap());
    let text = around("absent/../main.c", 2).unwrap();
    assert_eq!(text.first_line, 1);
    assert_eq!(text.lines, ["one", "    two\x1b", "thr\u{fffd}e", "four"].map(Text::from));
    for (name, line) in [("main.c", 6), ("shadow", 1), ("link.c", 1), ("pipe.c", 1)] {
        assert_eq!(around(name, line), None, "{name}");
    }
}

#[test]
fn a_result_is_used_ignored_or_out_of_sight() {
    for (name, hex, sum) in [
        ("lock add; ret", "f0 48 83 07 01  c3", Some(AddResult::Ignored)),
        ("lock sub; je", "f0 48 83 2f 01  74 00  c3", Some(AddResult::Used)),
        ("xadd; ret with it", "f0 48 0f c1 07  c3", None),
        ("xadd rcx; ret", "f0 48 0f c1 0f  c3", Some(AddResult::Ignored)),
        ("xadd; copy; shift", "f0 48 0f c1 0f  48 89 ca  48 c1 ea 03  c3", Some(AddResult::Used)),
        ("xadd; index", "f0 48 0f c1 0f  48 8b 04 ce  c3", Some(AddResult::Used)),
        ("xadd in a loop", "b9 01 00 00 00  f0 48 0f c1 0f  eb f4", Some(AddResult::Ignored)),
        ("store", "48 89 07  c3", None),
    ] {
        let bytes: Vec<_> =
            hex.split_whitespace().map(|it| u8::from_str_radix(it, 16).unwrap()).collect();
        let code = |at: u64| X86_64.lift(bytes.get(at as usize..)?, at).next();
        let access = X86_64.lift(&bytes, 0).find(|it| it.memory.is_some()).unwrap();
        assert_eq!(add_result(&access, code, X86_64.conventions()), sum, "{name}");
    }
}

#[test]
fn types_are_named_as_they_were_declared() {
    let signatures = ["J", "[[I", "La/b/Fields$Stats;", "[La/Main$1;", "La/Main$$Lambda+0x1;"];
    let names = ["long", "int[][]", "Stats", "Main$1[]", "Main$$Lambda+0x1"];
    assert_eq!(signatures.map(type_name), names);
}
