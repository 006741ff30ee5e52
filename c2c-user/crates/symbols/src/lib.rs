//! Finds binaries and their debug files, and reads symbols, source lines and unwinding rules.
//!
//! This code parses files that the target's owner controls, so it runs only in the sandboxed
//! parser. Start at [`Loader`]. What it loads is never freed, hence the `'static` references: the
//! client bounds the parser's memory by replacing the process.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod binary;
mod code;
mod declaration;
mod disassembly;
mod elf;
mod frames;
mod kernel;
mod loader;
mod runtime;
mod search;
mod source;
mod source_frame;
mod symbols;
mod unlinked;
mod unwind_table;

pub use binary::{BinaryRef, ElfBinary, demangled};
pub use declaration::find_structs;
pub use disassembly::disassemble;
pub use elf::{Elf, ElfCandidate, LinkTarget, leak};
pub use kernel::running_build_id;
pub use loader::Loader;
pub use runtime::Runtime;
pub use source::{SourceFiles, SourceReader};
pub use source_frame::{SourceFrame, by_frames, by_symbol};
pub use symbols::{Symbol, Symbols};
