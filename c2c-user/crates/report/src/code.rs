//! The target's code as a report shows it: frames of stacks, source text and instructions.

use std::ops::Not;
use std::sync::Arc;

use c2c_model::{Address, BuildId, Text};
use serde::{Deserialize, Serialize};

use crate::is_zero;

/// One function on a stack, at the call or the access that it was making.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Frame {
    pub address: Address,
    pub symbol: Option<Text>,
    pub source: Option<Text>,
    pub object_file: Option<Text>,
    /// Where the call is in `object_file`. It is given only if there is no symbol.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code_offset: Option<Address>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<BinaryOffset>,
}

impl Frame {
    /// Returns its symbol, or else a name such as `postgres+0x43f7cb` that every run agrees on.
    pub fn function(&self) -> Text {
        self.symbol.clone().unwrap_or_else(|| match (&self.object_file, self.code_offset) {
            (Some(file), Some(offset)) => format!("{file}+{offset}").into(),
            _ => self.address.to_string().into(),
        })
    }
}

/// A byte of one of the `binaries`, by its offset in the file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct BinaryOffset {
    pub build_id: Arc<BuildId>,
    pub offset: Address,
}

/// Consecutive lines of a source file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Passage {
    pub path: Text,
    pub first_line: u32,
    pub lines: Vec<Text>,
    /// Whether the file is newer than the program, so that its lines may have moved.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_newer: bool,
}

/// The disassembly of a function. Of a long function, it has only the parts around a finding's
/// accesses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Listing {
    pub function: Option<Text>,
    pub object_file: Option<Text>,
    pub instructions: Vec<Instruction>,
}

/// One disassembled instruction, with the samples that it had on its finding's listed lines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Instruction {
    /// The address that the linker gave it.
    pub address: Address,
    pub text: Text,
    /// Its `file:line`, which is given only where it differs from the previous instruction's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Text>,
    /// Whether instructions before it are left out.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub follows_gap: bool,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub timer_samples: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub watch_hits: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub hardware_samples: u64,
    /// The number of its HITMs and peer hits.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub transfers: u64,
}

impl Instruction {
    /// Returns its timer samples, transfers, hardware samples and watchpoint hits, in that order.
    pub fn counts(&self) -> [u64; 4] {
        [self.timer_samples, self.transfers, self.hardware_samples, self.watch_hits]
    }
}
