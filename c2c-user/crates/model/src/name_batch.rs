//! All the names that one report needs, as a single request.

use crate::{Address, Call, Code, DataPlace, FieldQuery, Pid};

/// What to look up. The answers come back as a [`NameTable`](crate::NameTable).
#[derive(Default)]
pub struct NameBatch<'a> {
    /// The instructions to name. Those of `lines` are among them.
    pub code: Vec<&'a Code>,
    /// The lines whose data and source are wanted, worst first.
    pub lines: Vec<&'a LineQuery>,
    /// The instructions to disassemble.
    pub listed: Vec<&'a Code>,
}

/// A cache line, with all that its accesses show of what it holds.
pub struct LineQuery {
    pub line: Address,
    pub place: DataPlace,
    /// Whose memory it is, if it is private.
    pub pid: Option<Pid>,
    /// Whether no file backs it. It can then be in an image only as part of the `.bss`.
    pub is_anonymous: bool,
    pub paths: Vec<AccessPath>,
    /// Whether its data is to be named, as well as its code.
    pub with_data: bool,
}

/// One instruction's access to some bytes of a line, reached by one chain of calls.
pub struct AccessPath {
    /// The offset is negative if the access starts in the line before.
    pub offset: i8,
    pub size: Option<u8>,
    /// The accessing instruction, and then its callers. It is never empty.
    pub frames: Vec<Call>,
    /// What to ask about the access, if that was worked out while the binaries were at hand.
    pub deferred: Option<FieldQuery>,
}
