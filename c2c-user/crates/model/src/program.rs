//! The parts of a target's program that get names.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Address, MappedFile, Pid};

/// An instruction, wherever it was loaded.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Code {
    File {
        file: Arc<MappedFile>,
        offset: u64,
    },
    /// In anonymous memory.
    Jit {
        pid: Pid,
        address: Address,
    },
    Kernel(Address),
}

impl Code {
    /// Another place in the same mapping.
    pub fn plus(&self, bytes: i64) -> Self {
        let bytes = bytes.cast_unsigned();
        match self.clone() {
            Self::File { file, offset } => Self::File { file, offset: offset.wrapping_add(bytes) },
            Self::Jit { pid, address } => Self::Jit { pid, address: address.plus(bytes) },
            Self::Kernel(address) => Self::Kernel(address.plus(bytes)),
        }
    }
}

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
