//! Damaged debug information costs names, and nothing else.

use c2c_model::{Address, DataName, LineSize};
use object::{Object, ObjectSection};

use super::program::{TracedAccess, Tracee, no_live_test, shell};
use super::{new_parser, split};

fn name_all(program: &mut Tracee, accesses: &[TracedAccess]) -> Vec<DataName> {
    let mut parser = new_parser();
    let lines = accesses.chunk_by(|one, other| {
        LineSize::default().line_of(Address(one.address))
            == LineSize::default().line_of(Address(other.address))
    });
    let names: Vec<_> = lines.map(|line| program.name(&mut parser, line)).collect();
    // The symbol table is still sound.
    assert!(names.iter().filter(|name| name.global).all(|name| !name.objects.is_empty()));
    names
}

fn named(names: &[DataName]) -> usize {
    names.iter().filter(|name| !name.global).flat_map(|name| &name.accessed).flatten().count()
}

#[test]
fn random_damage_causes_no_panic() {
    let (_quiet, directory) = (no_live_test(), tempfile::tempdir().unwrap());
    if !split(directory.path(), "", "") {
        return;
    }
    let mut program = Tracee::start(directory.path().join("program"));
    let accesses: Vec<_> = program.trace().into_iter().collect();
    let whole = named(&name_all(&mut program, &accesses));
    let path = directory.path().join("program.debug");
    let sound = std::fs::read(&path).unwrap();
    let elf = object::File::parse(&*sound).unwrap();
    let sections =
        [".debug_info", ".debug_info", ".debug_abbrev", ".debug_loclists", ".debug_rnglists"];
    let sections = sections.map(|name| elf.section_by_name(name).unwrap().file_range().unwrap());
    let (mut random, mut lost) = (fastrand::Rng::with_seed(5), 0);
    for _ in 0..60 {
        let mut damaged = sound.clone();
        for _ in 0..random.u8(1..12) {
            let (start, size) = sections[random.usize(..sections.len())];
            damaged[(start + random.u64(..size)) as usize] =
                [0, 0x7f, 0xff, random.u8(..)][random.usize(..4)];
        }
        std::fs::write(&path, damaged).unwrap();
        lost += whole.saturating_sub(named(&name_all(&mut program, &accesses)));
    }
    assert!(lost > 0, "the damage never mattered");
}

#[test]
fn types_that_contain_themselves_end() {
    // Each typedef, array and pointer becomes its own element, or each member its own struct.
    for (parents, children) in [
        ("typedef|array_type|pointer_type", "typedef|array_type|pointer_type"),
        ("structure_type|union_type", "member"),
    ] {
        let (_quiet, directory) = (no_live_test(), tempfile::tempdir().unwrap());
        let script = format!(
            r#"gcc -g -O2 -S -dA $CORPUS/fields.c
            awk '/\(DIE \(/ {{ tag = $NF; if (tag ~ /{parents}/) self = substr($(NF-1), 2, length($(NF-1)) - 2) }}
                /DW_AT_type$/ && tag ~ /{children}/ {{ $2 = self }} 1' fields.s >cyclic.s
            gcc cyclic.s -o program; gcc fields.s -o sound"#
        );
        if shell(directory.path(), &script) {
            let [cyclic, sound] = ["program", "sound"].map(|name| {
                let mut program = Tracee::start(directory.path().join(name));
                let accesses: Vec<_> = program.trace().into_iter().collect();
                named(&name_all(&mut program, &accesses))
            });
            assert!(cyclic < sound, "{cyclic} of {sound}");
        }
    }
}
