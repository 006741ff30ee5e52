//! What is kept of a binary with no debug information, so that a debug file can name it later.

use serde::{Deserialize, Serialize};

use crate::{Address, BuildId};

/// One function's machine code. A debug file has the types, but not the code that uses them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct FunctionCode {
    /// The function's address, as the linker gave it.
    pub address: Address,
    #[serde(with = "hex")]
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    pub code: Vec<u8>,
    /// The slots of the global offset table that it reads, and where each leads.
    pub table: Vec<(Address, Address)>,
}

/// The build of a file, which ties a place in the file to its debug information.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    pub id: BuildId,
    /// What to add to an offset in its code to get the linker's address.
    pub shift: Address,
}
