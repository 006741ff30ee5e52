//! One memory access, as both samples and watchpoint hits describe it.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Address;

/// A call stack: code addresses, innermost first, starting with the sampled one.
pub type Stack = Arc<[Address]>;

/// The memory that an instruction accessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub address: Address,
    pub size: u8,
    pub kind: AccessKind,
    pub is_atomic: bool,
}

/// Whether an access reads, writes, or does both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum AccessKind {
    Load,
    Store,
    Rmw,
}

impl AccessKind {
    pub fn writes(self) -> bool {
        self != Self::Load
    }
}

impl fmt::Display for AccessKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Load => "load",
            Self::Store => "store",
            Self::Rmw => "rmw",
        })
    }
}
