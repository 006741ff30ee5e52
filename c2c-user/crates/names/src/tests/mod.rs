//! The child's work, done in this process, on programs that the tests compile.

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
use program::{TracedAccess, Tracee};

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

/// Builds `program`, stripped, and `program.debug`.
const SPLIT: &str = "gcc -g -O2 $FLAGS $CORPUS/fields.c -o program
    objcopy --only-keep-debug program program.debug
    id=$(readelf -n program | sed -n 's/.*Build ID: //p')
    by_id=.build-id/$(echo $id | cut -c-2)/$(echo $id | cut -c3-)
    strip program";

fn split(directory: &std::path::Path, flags: &str, then: &str) -> bool {
    program::shell(directory, &format!("FLAGS='{flags}'\n{SPLIT}\n{then}"))
}

/// What a new server makes of the global `config.last_used`.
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
    name.accessed[0]
        .as_ref()
        .inspect(|field| assert_eq!(field.to_string(), "Config.last_used"))
        .is_some()
}
