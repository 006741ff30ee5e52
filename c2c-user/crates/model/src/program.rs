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
}
