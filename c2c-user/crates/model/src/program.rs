//! The parts of a target's program that get names.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Address, MappedFile, Pid, Text};

/// An instruction, wherever it was loaded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Code {
    File {
        file: Arc<MappedFile>,
        offset: u64,
    },
    /// Code in anonymous memory, as a JIT compiler makes it.
    Jit {
        pid: Pid,
        address: Address,
    },
    Kernel(Address),
}

impl Code {
    /// Returns the name of its file, or the label that a report gives to code with no file.
    pub fn object_file(&self) -> Text {
        match self {
            Self::File { file, .. } => file.name(),
            Self::Jit { .. } => "[JIT]".into(),
            Self::Kernel(_) => "[kernel]".into(),
        }
    }

    /// Returns the place that is some bytes further on in the same mapping.
    pub fn plus(&self, bytes: i64) -> Self {
        let bytes = bytes.cast_unsigned();
        match self.clone() {
            Self::File { file, offset } => Self::File { file, offset: offset.wrapping_add(bytes) },
            Self::Jit { pid, address } => Self::Jit { pid, address: address.plus(bytes) },
            Self::Kernel(address) => Self::Kernel(address.plus(bytes)),
        }
    }
}

/// The language that some code or a type was written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Language {
    C,
    #[serde(rename = "c++")]
    Cpp,
    Rust,
    Go,
    Java,
    Fortran,
}
