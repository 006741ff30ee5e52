//! Gives names to code and data, without parsing any file in the profiler's own process.
//!
//! The files that names come from belong to the target's owner, so a child reads them: whatever
//! they do to it costs a name, never the run. The child is two processes. The *parser* is confined
//! to a sandbox and has no privileges, and the *opener* opens its files for it. This crate has the
//! client, [`Names`], and the main functions of those processes. The parsing itself is in
//! `c2c-symbols`, `c2c-fields` and `c2c-runtimes`.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod answers;
mod batch;
mod budget;
mod cache;
mod child;
mod client;
mod debuginfod;
mod file_policy;
mod helper;
mod java_lines;
mod java_nesting;
mod open_files;
mod opener;
mod options;
mod parser;
mod question;
mod state;
mod sync;
#[cfg(test)]
mod tests;
mod unwind;
mod worker;

pub use batch::Patience;
pub use client::Names;
pub use debuginfod::settings::Debuginfod;
pub use debuginfod::{check, fetch};
pub use helper::{CHECK_ARGUMENT, FETCH_ARGUMENT, OPEN_ARGUMENT, PARSE_ARGUMENT};
pub use opener::open;
pub use options::Options;
pub use parser::parse;
pub use unwind::Unwinder;
