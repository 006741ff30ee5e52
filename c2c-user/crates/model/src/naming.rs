//! What can be asked about an address, and what comes back.

use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::{
    AccessKind, AddResult, Address, Author, Build, BuildId, Code, FieldName, FunctionCode,
    Language, Location, Mapping, Nesting, Pid, Text,
};

/// What the debug information and the machine code say about one instruction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CodeName {
    /// The innermost function that is the user's own, rather than an inlined lock's or library's.
    pub symbol: Option<Text>,
    /// `file:line` in that function.
    pub source: Option<Text>,
    pub inlined_into: Vec<Text>,
    /// The size of the instruction's memory operand, which hardware samples do not carry.
    pub operand_size: Option<u8>,
    /// Who wrote `symbol`. Unless it is the user, only a caller can tell whose data it uses.
    pub author: Author,
    pub language: Option<Language>,
    /// Why a name is missing, and the cure.
    pub unnamed: Option<Text>,
    /// What the instruction does to its memory operand. IBS reports one that also writes as a load.
    pub operand_kind: Option<AccessKind>,
    /// Whether the function is a lock's.
    pub is_lock: bool,
    /// The lock's function that was inlined at `source`, if the instruction is in one.
    pub inlined_lock: Option<Text>,
    /// Whether `source` is that of nearby code, since the compiler kept none for this.
    pub source_is_near: bool,
    /// The build of the file that the instruction is in.
    pub build: Option<Build>,
    /// The same as `source`, but with the file's full path.
    pub location: Option<Arc<Location>>,
    /// When its file was written.
    pub built: Option<SystemTime>,
    /// It is set if the instruction adds to memory, and the code shows what becomes of the result.
    pub sum: Option<AddResult>,
}

impl CodeName {
    /// Returns whether the lines that it uses are likely to have one cause, which those of a lock's
    /// function are not.
    pub fn is_particular(&self) -> bool {
        self.author == Author::User
            || self.author == Author::Library && self.symbol.is_some() && !self.is_lock
    }
}

/// Returns the index of the function that an access is shown at, given the accessing one and then
/// its callers. It is the first of the user's own or, in a thread that runs none, the first that is
/// more than a lock.
pub fn responsible<'a>(path: impl Iterator<Item = &'a CodeName> + Clone) -> usize {
    let first = |wanted: fn(&CodeName) -> bool| path.clone().position(wanted);
    let primitives = path.clone().enumerate().filter(|(_, it)| it.author == Author::Primitive);
    first(|it| it.author == Author::User)
        .or_else(|| first(|it| it.author == Author::Primitive && !it.is_lock))
        .or_else(|| primitives.last().map(|(depth, _)| depth))
        .or_else(|| first(CodeName::is_particular))
        .unwrap_or(0)
}

/// A call that was given the accessed address. The caller may know its type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ArgumentOrigin<Place = Code> {
    /// Any byte of the call, or of a jump that stands for one.
    pub call: Place,
    pub argument: Argument,
}

/// An address, as so many bytes past what a register held at a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Argument {
    /// The register's number in DWARF.
    pub register: u8,
    pub offset: i64,
}

/// A request for the names of what lies in one cache line.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DataQuery {
    pub line: Address,
    pub place: DataPlace,
    /// Whose memory it is, if it is private.
    pub pid: Option<Pid>,
    /// Whether no file backs it. It can then be in an image only as part of the `.bss`.
    pub is_anonymous: bool,
    /// They are distinct, and sorted by offset.
    pub accesses: Vec<FieldQuery>,
}

/// The kind of memory that a line is in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DataPlace {
    /// Private memory. `image` is the nearest executable file mapping below it: the line holds
    /// globals if it falls within that file's segments.
    Private {
        image: Option<Arc<Mapping>>,
    },
    Shared,
    Kernel,
}

/// One access to a line, for which the name of the field is wanted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FieldQuery {
    /// It is negative if the access starts in the line before.
    pub offset: i8,
    pub size: Option<u8>,
    /// The start of the accessing instruction.
    pub code: Option<Code>,
    pub origins: Vec<ArgumentOrigin>,
}

/// The answer to a [`DataQuery`]: the objects and fields in a cache line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DataName {
    /// Whether the line lies in an ELF image, named or not.
    pub global: bool,
    /// The variables or, on the heap, the types.
    pub objects: Vec<Text>,
    pub object_bytes: Option<u64>,
    /// The field of each of the query's accesses, in order.
    pub accessed: Vec<Option<FieldName>>,
    /// The fields that lie in the line.
    pub fields: Vec<PlacedField>,
    /// Why a name is missing, and the cure.
    pub unnamed: Option<Text>,
    /// The build of the ELF image that it lies in.
    pub image: Option<Build>,
    pub packing: Option<Packing>,
    /// Whether the line is a language runtime's own, which no program can lay out.
    pub in_runtime: bool,
    /// The functions that would have named it, had they debug information.
    pub excerpts: Vec<(BuildId, FunctionCode)>,
    pub nesting: Arc<Nesting>,
}

/// What tells the elements of one array from separate allocations, on the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Packing {
    /// The size of each object with all that is known to wrap it, such as a `Mutex`.
    pub bytes: u64,
    /// It is unset if the code does not show it.
    pub placement: Option<Placement>,
}

/// Why objects on the heap are neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Placement {
    /// The code reaches them by an index.
    Elements,
    /// Each is in a box of its own.
    Allocations,
}

/// A field in a cache line. The offset and the size are those of its part in that line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct PlacedField {
    pub offset: u8,
    pub size: u8,
    pub name: FieldName,
}
