//! Tests all the naming crates. The child's work is done in this process, on programs that the
//! tests compile.

mod corpus;
mod damage;
mod emulator;
mod finding;
mod go;
mod hostile;
mod java;
#[path = "../../../../../tests/support/lock.rs"]
mod lock;
mod program;
mod small;
mod stepping;
mod unwinding;

use c2c_model::{DataName, FieldName};
use c2c_names_wire::{ChildSetup, FileAccess};
use fastrand::Rng;
use object::{Object, ObjectSection};
use program::{TestDir, TracedAccess, Tracee};

use crate::opener;
use crate::parser::Parser;

/// Returns a parser that opens its files in this process, as the opener would.
fn parser_with(setup: ChildSetup) -> Parser {
    let of_opener = setup.clone();
    Parser::new(setup, FileAccess::new(move |request| opener::answer(request, &of_opener)))
}

fn new_parser() -> Parser {
    parser_with(ChildSetup::default())
}

/// This script builds a stripped `program`, and its `program.debug`.
const SPLIT: &str = "gcc -g -O2 $FLAGS $CORPUS/fields.c -o program
    objcopy --only-keep-debug program program.debug
    id=$(readelf -n program | sed -n 's/.*Build ID: //p')
    by_id=.build-id/$(echo $id | cut -c-2)/$(echo $id | cut -c3-)
    strip program";

fn split(flags: &str, then: &str) -> Option<TestDir> {
    TestDir::after(&format!("FLAGS='{flags}'\n{SPLIT}\n{then}"))
}

fn split_as_root(flags: &str, then: &str) -> Option<TestDir> {
    program::have(nix::unistd::geteuid().is_root(), "root").then(|| split(flags, then))?
}

/// Returns the offset and the size of a section in an ELF file.
fn section(file: &[u8], name: &str) -> (u64, u64) {
    object::File::parse(file).unwrap().section_by_name(name).unwrap().file_range().unwrap()
}

/// Returns a copy of a file in which `count` random bytes of these sections are overwritten.
fn overwrite(sound: &[u8], sections: &[(u64, u64)], count: usize, random: &mut Rng) -> Vec<u8> {
    let mut damaged = sound.to_vec();
    for _ in 0..count {
        let (start, size) = sections[random.usize(..sections.len())];
        let byte = [0, 0x7f, 0xff, random.u8(..)][random.usize(..4)];
        damaged[(start + random.u64(..size)) as usize] = byte;
    }
    damaged
}

/// Returns the name that a new parser gives to the global `config.last_used`.
fn last_used(program: &mut Tracee, setup: ChildSetup) -> DataName {
    let field = program.fields.iter().find(|field| field.names == "Config.last_used").unwrap();
    let access = TracedAccess { address: field.bytes.start, size: 8, ..TracedAccess::default() };
    program.name(&mut parser_with(setup), &[access])
}

fn spelled(name: &Option<FieldName>) -> Option<String> {
    name.as_ref().map(FieldName::to_string)
}

fn is_named(program: &mut Tracee, setup: ChildSetup) -> bool {
    let name = last_used(program, setup);
    assert_eq!(name.accessed[0].is_none(), name.unnamed.is_some(), "{name:?}");
    spelled(&name.accessed[0]).inspect(|field| assert_eq!(field, "Config.last_used")).is_some()
}
