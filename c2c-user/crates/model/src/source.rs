//! A program's code as people read it: its source, and its instructions.

use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::{Address, Text};

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Location {
    /// The file's path, as the compiler knew it.
    pub path: Text,
    pub line: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.path, self.line)
    }
}

/// How many source lines are kept on each side of a location.
pub const CONTEXT_LINES: u32 = 2;

/// The lines around a location.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceText {
    pub first_line: u32,
    pub lines: Vec<Text>,
    pub modified: SystemTime,
}

/// The instructions around one of a function's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disassembly {
    pub function: Option<Text>,
    /// The linker's addresses of the function, and of the instruction that was asked about.
    pub start: Address,
    pub asked: Address,
    pub instructions: Vec<Disassembled>,
}

/// One instruction of a [`Disassembly`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disassembled {
    pub address: Address,
    pub length: u8,
    pub text: Text,
    /// `file:line`, in the innermost function that is the user's own.
    pub source: Option<Text>,
}

/// What an instruction that adds to memory does with the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum AddResult {
    Ignored,
    Used,
}
