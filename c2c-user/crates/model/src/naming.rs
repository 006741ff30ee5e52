//! What can be asked about an address, and what comes back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Address, Code, FieldName, Kind, Language, Mapping, Text};

/// A source of names. Asking never blocks: `None` means that there is no answer yet.
pub trait Naming: Sync {
    fn code(&self, code: &Code) -> Option<CodeName>;

    fn data(&self, query: &DataQuery) -> Option<DataName>;

    /// Blocks until all that was asked is answered, or has timed out.
    fn settle(&self);

    /// Missing binaries and the like, each with its cure.
    fn notes(&self) -> Vec<Text>;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CodeName {
    /// The innermost function that is the user's own, rather than an inlined standard library's.
    pub symbol: Option<Text>,
    /// `file:line` in that function.
    pub source: Option<Text>,
    pub inlined_into: Vec<Text>,
    /// The size of the instruction's memory operand, which hardware samples do not carry.
    pub operand_size: Option<u8>,
    /// Whether there is no such function, because the library's was called and not inlined.
    pub in_library: bool,
    pub language: Option<Language>,
    /// Why a name is missing, and the cure.
    pub unnamed: Option<Text>,
    /// What the instruction does to its memory operand. IBS reports one that also writes as a load.
    pub operand_kind: Option<Kind>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DataQuery {
    pub line: Address,
    pub place: DataPlace,
    /// Distinct, and sorted by offset.
    pub accesses: Vec<FieldQuery>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DataPlace {
    /// Private memory. `image` is the nearest executable file mapping below it: the line holds
    /// globals if it falls within that file's segments.
    Private {
        image: Option<Arc<Mapping>>,
    },
    Shared,
    Kernel,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FieldQuery {
    /// Negative if the access starts in the line before.
    pub offset: i8,
    pub size: Option<u8>,
    /// The start of the accessing instruction.
    pub code: Option<Code>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DataName {
    /// Whether the line lies in an ELF image, named or not.
    pub global: bool,
    /// The variables or, on the heap, the types.
    pub objects: Vec<Text>,
    pub object_bytes: Option<u64>,
    /// One for each of the query's accesses.
    pub accessed: Vec<Option<FieldName>>,
    pub fields: Vec<PlacedField>,
    pub unnamed: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlacedField {
    /// Clipped to the line.
    pub offset: u8,
    pub size: u8,
    pub name: FieldName,
}
