//! Source and instructions, as a snapshot keeps them.

use std::ops::Not;

use c2c_model::{Address, Text};
use serde::{Deserialize, Serialize};

use super::is_zero;

/// Lines of a source file that follow each other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Passage {
    pub path: Text,
    pub first_line: u32,
    pub lines: Vec<Text>,
    /// Whether the file is newer than the program, so that its lines may have moved.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_newer: bool,
}

/// A function or, of a long one, the parts around a finding's accesses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Listing {
    pub function: Option<Text>,
    pub object_file: Option<Text>,
    pub instructions: Vec<Instruction>,
}

/// Its counts are those on its finding's listed lines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Instruction {
    /// As the linker gave it.
    pub address: Address,
    pub text: Text,
    /// `file:line`, where that differs from the last instruction's.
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
    /// HITMs and peer hits.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub transfers: u64,
}

impl Instruction {
    pub fn counts(&self) -> [u64; 4] {
        [self.timer_samples, self.transfers, self.hardware_samples, self.watch_hits]
    }
}
