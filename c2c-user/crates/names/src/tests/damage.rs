//! Checks that damaged debug information costs names, and nothing else.

use c2c_model::DataName;

use super::program::{TestDir, TracedAccess, Tracee};
use super::{new_parser, overwrite, section, split};

fn name_all(program: &mut Tracee, accesses: &[TracedAccess]) -> Vec<DataName> {
    let mut parser = new_parser();
    let lines = accesses.chunk_by(|one, other| one.line() == other.line());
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
    let Some(directory) = split("", "") else { return };
    let mut program = directory.start("program");
    let accesses = program.trace();
    let whole = named(&name_all(&mut program, &accesses));
    let path = directory.path("program.debug");
    let sound = std::fs::read(&path).unwrap();

    let sections =
        [".debug_info", ".debug_info", ".debug_abbrev", ".debug_loclists", ".debug_rnglists"];
    let sections = sections.map(|name| section(&sound, name));
    let (mut random, mut lost) = (fastrand::Rng::with_seed(5), 0);
    for _ in 0..60 {
        let damaged = overwrite(&sound, &sections, random.usize(1..12), &mut random);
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
        let script = format!(
            r#"gcc -g -O2 -S -dA $CORPUS/fields.c
            awk '/\(DIE \(/ {{ tag = $NF; if (tag ~ /{parents}/) self = substr($(NF-1), 2, length($(NF-1)) - 2) }}
                /DW_AT_type$/ && tag ~ /{children}/ {{ $2 = self }} 1' fields.s >cyclic.s
            gcc cyclic.s -o program; gcc fields.s -o sound"#
        );
        let Some(directory) = TestDir::after(&script) else { continue };
        let [cyclic, sound] = ["program", "sound"].map(|name| {
            let mut program = directory.start(name);
            let accesses = program.trace();
            named(&name_all(&mut program, &accesses))
        });
        assert!(cyclic < sound, "{cyclic} of {sound}");
    }
}
