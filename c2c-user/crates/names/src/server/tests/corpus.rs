//! Field names against known answers. `--nocapture` shows the figures, and every miss.

use std::collections::BTreeMap;

use c2c_model::{Address, FieldPath, LineSize, Step};

use super::program::{Access, Program, alone, shell};
use super::{last_used, spelled};
use crate::server::Server;
use crate::wire::Setup;

const BUILDS: [&str; 13] = [
    "gcc -g -O0 $CORPUS/fields.c",
    "gcc -g -O2 $CORPUS/fields.c",
    "gcc -gdwarf-4 -O3 -no-pie -fno-pie $CORPUS/fields.c",
    "clang -gdwarf-4 -O0 $CORPUS/fields.c",
    "clang -g -O2 $CORPUS/fields.c",
    "g++ -g -O0 $CORPUS/fields.cpp",
    "g++ -g -O2 $CORPUS/fields.cpp",
    "g++ -gdwarf-4 -O2 -fdebug-types-section -fPIC $CORPUS/fields.cpp",
    "clang++ -g -O0 $CORPUS/fields.cpp",
    "clang++ -g -O2 $CORPUS/fields.cpp",
    "rustc --edition 2024 -g $CORPUS/fields.rs",
    "rustc --edition 2024 -g -O $CORPUS/fields.rs",
    "GOCACHE=$PWD/cache go build -o program $CORPUS/fields.go #",
];

/// Counts instructions, once for each field that they access.
#[derive(Clone, Copy, Default)]
struct Score {
    accesses: u32,
    /// With no other access to the line to go by.
    right_alone: u32,
    right: u32,
    wrong: u32,
}

type Scores = BTreeMap<String, Score>;

fn score(build: &str, totals: &mut Scores) {
    let directory = tempfile::tempdir().unwrap();
    if !shell(directory.path(), &format!("{build} -o program")) {
        return;
    }
    let mut program = Program::start(directory.path().join("program"));
    let accesses: Vec<_> = if build.contains(".go") {
        let whole = |bytes: &std::ops::Range<u64>| Access {
            address: bytes.start,
            size: (bytes.end - bytes.start) as u8,
            code: None,
        };
        program.fields.iter().map(|field| whole(&field.bytes)).collect()
    } else {
        program.trace().into_iter().collect()
    };
    for field in &program.fields {
        assert!(
            accesses.iter().any(|access| field.bytes.contains(&access.address)),
            "{build}: no access to {}",
            field.names
        );
    }
    let mut server = Server::new(Setup::default());
    let mut own = Scores::new();
    for line in accesses.chunk_by(|one, other| {
        LineSize::default().line_of(Address(one.address))
            == LineSize::default().line_of(Address(other.address))
    }) {
        for (access, together) in line.iter().zip(server.data(&program.request(line)).accessed) {
            let alone = server.data(&program.request(&[*access]));
            let code = access.code.map(|code| server.code(&program.site(code)).symbol);
            let field = program.field(access).unwrap();
            // gcc spells `long` as `long int`.
            let verdict = |name: Option<&str>| {
                name.map(|name| {
                    field.names.split('|').any(|known| known == name.replace("long int", "long"))
                })
            };
            let verdicts = [
                verdict(spelled(&alone.accessed[0]).as_deref()),
                verdict(spelled(&together).as_deref()),
            ];
            if verdicts != [Some(true); 2]
                && (field.kind != "trap" || verdicts.contains(&Some(false)))
            {
                println!(
                    "  {} in {code:?}: {:?} alone, {together:?} together; {:?}",
                    field.names, alone.accessed[0], alone.unnamed
                );
            }
            for score in
                [&mut own, &mut *totals].map(|scores| scores.entry(field.kind.clone()).or_default())
            {
                score.accesses += 1;
                score.right_alone += u32::from(verdicts[0] == Some(true));
                score.right += u32::from(verdicts[1] == Some(true));
                score.wrong += u32::from(verdicts.contains(&Some(false)));
            }
        }
    }
    show(build, &own);
}

fn show(title: &str, scores: &Scores) {
    println!("{title}");
    for (kind, Score { accesses, right_alone, right, wrong }) in scores {
        println!("  {kind:6} {right} of {accesses} right ({right_alone} alone), {wrong} wrong");
    }
}

#[test]
fn a_name_carries_its_type_and_size() {
    let (_alone, directory) = (alone(), tempfile::tempdir().unwrap());
    if !shell(directory.path(), "gcc -g -O2 $CORPUS/fields.c -o program") {
        return;
    }
    let name = last_used(&mut Program::start(directory.path().join("program")), Setup::default());
    let expected = FieldPath {
        declared_type: Some("long int".into()),
        bytes: Some(8),
        ..FieldPath::new("Config", [Step::Member("last_used".into())])
    };
    assert_eq!(name.objects, ["config".into()]);
    assert_eq!(name.accessed[0].as_ref().unwrap().paths(), [expected]);
}

#[test]
fn every_global_and_most_heap_fields_are_named_and_none_wrongly() {
    let mut totals = Scores::new();
    for build in BUILDS {
        let _alone = alone();
        score(build, &mut totals);
    }
    show("all", &totals);
    let (global, heap) = (totals["global"], totals["heap"]);
    assert!(totals.values().all(|score| score.wrong == 0));
    assert_eq!((global.right, global.right_alone), (global.accesses, global.accesses));
    assert!(heap.accesses >= 30 && heap.right_alone * 100 >= heap.accesses * 85);
}
