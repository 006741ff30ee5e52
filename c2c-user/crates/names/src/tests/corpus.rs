//! Checks field names against known answers. `--nocapture` shows the figures, and every miss.

use std::collections::BTreeMap;

use c2c_model::{Author, FieldPath, FieldStep, Text, responsible};
use c2c_names_wire::ChildSetup;

use super::program::{TestDir, TracedAccess, Tracee};
use super::{last_used, new_parser, spelled};
use crate::parser::Parser;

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
    "GOCACHE=$TARGET/go-cache go build -o program $CORPUS/fields.go #",
];

const LOCK_BUILDS: [&str; 10] = [
    "gcc -g -O0 $CORPUS/locks.c",
    "gcc -g -O2 $CORPUS/locks.c",
    "gcc -g -O2 -static $CORPUS/locks.c",
    "clang -g -O2 -fno-plt $CORPUS/locks.c",
    "g++ -g -O0 $CORPUS/locks.cpp",
    "g++ -g -O2 -fcf-protection $CORPUS/locks.cpp",
    "clang++ -std=c++17 -g -O2 $CORPUS/locks.cpp",
    "rustc --edition 2024 -g $CORPUS/locks.rs",
    "rustc --edition 2024 -g -O $CORPUS/locks.rs",
    "GOCACHE=$TARGET/go-cache go build -o program $CORPUS/locks.go #",
];

const ARM64_BUILDS: [&str; 7] = [
    "aarch64-linux-gnu-gcc -g -O0 $CORPUS/fields.c",
    "aarch64-linux-gnu-gcc -g -O2 $CORPUS/fields.c",
    "aarch64-linux-gnu-g++ -g -O0 $CORPUS/fields.cpp",
    "aarch64-linux-gnu-g++ -g -O2 $CORPUS/fields.cpp",
    "clang --target=aarch64-linux-gnu -g -O0 $CORPUS/fields.c",
    "clang++ --target=aarch64-linux-gnu -g -O2 -march=armv8.2-a $CORPUS/fields.cpp",
    "GOARCH=arm64 GOCACHE=$TARGET/go-cache go build -o program $CORPUS/fields.go #",
];

const ARM64_LOCK_BUILDS: [&str; 5] = [
    "aarch64-linux-gnu-gcc -g -O0 $CORPUS/locks.c",
    "aarch64-linux-gnu-gcc -g -O2 -mbranch-protection=standard $CORPUS/locks.c",
    "aarch64-linux-gnu-g++ -g -O2 $CORPUS/locks.cpp",
    "clang++ --target=aarch64-linux-gnu -std=c++17 -g -O2 $CORPUS/locks.cpp",
    "GOARCH=arm64 GOCACHE=$TARGET/go-cache go build -o program $CORPUS/locks.go #",
];

/// Counts instructions, once for each field that they access and each way that they were called.
#[derive(Clone, Copy, Default)]
pub struct NamingScore {
    pub accesses: u32,
    /// The number that were named rightly with no other access to the line to go by.
    right_alone: u32,
    pub right: u32,
    pub wrong: u32,
}

impl NamingScore {
    /// Counts one access. Each verdict says whether its name is right, if it has one.
    pub fn add(&mut self, [alone, together]: [Option<bool>; 2]) {
        self.accesses += 1;
        self.right_alone += u32::from(alone == Some(true));
        self.right += u32::from(together == Some(true));
        self.wrong += u32::from([alone, together].contains(&Some(false)));
    }

    pub fn is_good(self) -> bool {
        self.wrong == 0 && self.right * 100 >= self.accesses * 90
    }
}

/// The score for each kind of field.
pub type Scores = BTreeMap<String, NamingScore>;

/// Builds a program and scores its names. Returns whether it could be built. A stripped program is
/// scored by its callers alone.
pub fn score(build: &str, totals: &mut Scores) -> bool {
    let Some(directory) = TestDir::build(build) else { return false };
    let mut program = directory.start("program");
    let accesses: Vec<_> = if build.contains("fields.go") {
        let whole = |bytes: &std::ops::Range<u64>| TracedAccess {
            address: bytes.start,
            size: (bytes.end - bytes.start) as u8,
            ..TracedAccess::default()
        };
        program.fields.iter().map(|field| whole(&field.bytes)).collect()
    } else {
        program.trace()
    };
    for field in &program.fields {
        let is_accessed = accesses.iter().any(|access| field.bytes.contains(&access.address));
        assert!(is_accessed, "{build}: no access to {}", field.names);
    }
    let mut parser = new_parser();
    let mut own = Scores::new();
    let mut count = |kind: &str, verdicts| {
        own.entry(kind.into()).or_default().add(verdicts);
        totals.entry(kind.into()).or_default().add(verdicts);
    };
    for line in accesses.chunk_by(|one, other| one.line() == other.line()) {
        for (access, together) in line.iter().zip(program.name(&mut parser, line).accessed) {
            let alone = program.name(&mut parser, std::slice::from_ref(access));
            let function = shown_function(&mut program, &mut parser, access);
            let field = program.field(access).unwrap();
            let (names, callers) = field.names.split_once('@').unwrap_or((&field.names, ""));
            // gcc spells `long` as `long int`.
            let is_right = |name: String| {
                names.split('|').any(|known| known == name.replace("long int", "long"))
            };
            let verdicts = [&alone.accessed[0], &together].map(|name| spelled(name).map(is_right));
            let is_caller = |name: &str| callers.split('|').any(|known| unqualified(name) == known);
            let by_function = function.as_deref().map(is_caller).filter(|_| !callers.is_empty());
            if verdicts[1] != Some(true) && field.kind != "trap" && !build.contains("-s -w")
                || verdicts.contains(&Some(false))
                || by_function == Some(false)
            {
                let (first, why) = (spelled(&alone.accessed[0]), alone.unnamed);
                let (all, names) = (spelled(&together), &field.names);
                println!("  {names} in {function:?}: {first:?} alone, {all:?} together; {why:?}");
            }
            if !build.contains("-s -w") {
                count(&field.kind, verdicts);
            }
            if !callers.is_empty() {
                count("caller", [by_function; 2]);
            }
        }
    }
    show(build, &own);
    true
}

/// Returns the function that an access is shown at, if that is the user's own.
fn shown_function(program: &mut Tracee, parser: &mut Parser, of: &TracedAccess) -> Option<Text> {
    let path = program.path(of);
    let origins = program.origins(parser, of).into_iter().map(|origin| origin.call);
    let mut whole: Vec<_> = path.first().copied().into_iter().chain(origins).collect();
    whole.extend(Vec::from_iter(path.iter().filter(|it| !whole.contains(it))));
    let names: Vec<_> =
        whole.into_iter().map(|address| parser.code(&program.site(address))).collect();
    names.get(responsible(names.iter())).filter(|it| it.author == Author::User)?.symbol.clone()
}

/// Returns a function's name without its module, its receiver or its parameters.
fn unqualified(function: &str) -> &str {
    let name = function.strip_prefix("main.(*Store).").unwrap_or(function);
    name.split('(').next().unwrap().rsplit(':').next().unwrap()
}

pub fn show(title: &str, scores: &Scores) {
    println!("{title}");
    for (kind, NamingScore { accesses, right_alone, right, wrong }) in scores {
        println!("  {kind:6} {right} of {accesses} right ({right_alone} alone), {wrong} wrong");
    }
}

#[test]
fn a_name_carries_its_type_and_size() {
    let Some(directory) = TestDir::build("gcc -g -O2 $CORPUS/fields.c") else { return };
    let name = last_used(&mut directory.start("program"), ChildSetup::default());
    let expected = FieldPath {
        declared_type: Some("long int".into()),
        bytes: Some(8),
        ..FieldPath::new("Config", [FieldStep::Member("last_used".into())])
    };
    assert_eq!(name.objects, ["config".into()]);
    assert_eq!(name.accessed[0].as_ref().unwrap().paths(), [expected]);
}

fn score_all(builds: &[&str]) -> Option<Scores> {
    let mut totals = Scores::new();
    let built = builds.iter().filter(|build| score(build, &mut totals)).count();
    show("all", &totals);
    (built > 0).then_some(totals)
}

fn assert_fields_are_named(builds: &[&str]) {
    let Some(totals) = score_all(builds) else { return };
    let (global, heap) = (totals["global"], totals["heap"]);
    assert!(totals.values().all(|score| score.wrong == 0));
    assert_eq!((global.right, global.right_alone), (global.accesses, global.accesses));
    assert!(heap.accesses >= 30 && heap.right_alone * 100 >= heap.accesses * 85);
}

fn assert_locks_are_named(builds: &[&str]) {
    let Some(totals) = score_all(builds) else { return };
    assert!(totals["lock"].is_good() && totals["caller"].is_good() && totals["trap"].wrong == 0);
}

#[test]
fn every_global_and_most_heap_fields_are_named_and_none_wrongly() {
    assert_fields_are_named(&BUILDS);
}

#[test]
fn most_locks_and_their_takers_are_named_and_none_wrongly() {
    assert_locks_are_named(&LOCK_BUILDS);
}

#[test]
fn fields_are_named_as_well_on_arm64() {
    assert_fields_are_named(&ARM64_BUILDS);
}

#[test]
fn locks_are_named_as_well_on_arm64() {
    assert_locks_are_named(&ARM64_LOCK_BUILDS);
}
