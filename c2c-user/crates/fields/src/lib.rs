//! Infers which variable or field an instruction accesses.
//!
//! A global variable is found by its symbol. Other memory has no name of its own, so a dataflow
//! analysis carries the types of DWARF's variables forward to the accessed address. Start at
//! [`FieldNamer`]. This code runs only in the sandboxed parser.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod data;
mod excerpts;
mod flow;
mod instruction;
mod origins;
mod primitive;
mod sum;

pub use data::FieldNamer;
pub use flow::Dataflows;
pub use sum::add_result;
