//! What passes between us and the parser: a [`ChildSetup`], then a reply for each request, each after its
//! length. Paths travel as `OsString`, since they need not be UTF-8.

use std::ffi::OsString;
use std::hash::Hash;
use std::path::Path;
use std::sync::Arc;

use c2c_model::{
    Address, ArgumentOrigin, BuildId, CodeName, DataName, Disassembly, Geometry, Location,
    ObjectCopy, PlacedField, RunOrigin, SourceText, Text,
};
use serde::{Deserialize, Serialize};

use crate::files::FileRequest;
use crate::sites::{CodeSite, Credentials, RuntimeSource};

pub const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChildSetup {
    /// Those of `--debug-dir`, where a file may have any name.
    pub debug_dirs: Vec<OsString>,
    /// Where perf and debuginfod's clients keep files.
    pub caches: Vec<OsString>,
    pub vmlinux: Option<OsString>,
    pub origin: RunOrigin,
    pub geometry: Geometry,
    /// Whether no source file may be read.
    pub no_source: bool,
    /// The user who called sudo, with whose rights source files are read.
    pub caller: Option<Credentials>,
}

impl ChildSetup {
    /// All the directories in which debug files are looked for, in order.
    pub fn search_dirs(&self) -> impl Iterator<Item = OsString> {
        // A debug package may have been unpacked there.
        let unpacked = (self.debug_dirs.iter())
            .map(|dir| Path::new(dir).join(SYSTEM_DEBUG_DIR.trim_start_matches('/')).into());
        (self.debug_dirs.iter().cloned().chain(unpacked))
            .chain([SYSTEM_DEBUG_DIR.into()])
            .chain(self.caches.iter().cloned())
    }
}

#[derive(Serialize, Deserialize)]
pub enum NameRequest {
    Code(CodeSite),
    Frame(CodeSite),
    Origins(Vec<CodeSite>),
    Data(LineRequest),
    Objects(RuntimeSource, Vec<ObjectCopy>),
    /// With an instruction whose debug information gave the location.
    Source(CodeSite, Location),
    Disassembly(CodeSite),
}

/// The parser asks for any number of files, and then replies.
#[derive(Serialize, Deserialize)]
pub enum ParserMessage {
    Needs(FileRequest),
    Replies(Reply),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    pub answer: NameAnswer,
    pub notes: Vec<Text>,
    pub missing: Vec<MissingFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum NameAnswer {
    Code(CodeName),
    Frame(FrameInfo),
    Origins(Origins),
    Data(DataName),
    /// One for each copy.
    Objects(Vec<Result<HeapObjects, Text>>),
    Source(Arc<SourceText>),
    Disassembly(Arc<Disassembly>),
    /// The child could not be asked, failed, or found nothing.
    Nothing,
}

/// A file that would give more names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MissingFile {
    pub id: BuildId,
    pub artifact: Artifact,
    /// That of the binary.
    pub name: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Artifact {
    DebugFile,
    Executable,
}

impl Artifact {
    /// In debuginfod's requests, and in its cache.
    pub fn name(self) -> &'static str {
        match self {
            Self::DebugFile => "debuginfo",
            Self::Executable => "executable",
        }
    }
}

/// What a walk up a stack needs to know of one byte of code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FrameInfo {
    /// Whether a call can end with it, so that the next byte can be a return address.
    pub ends_call: bool,
    pub rule: Option<FrameRule>,
}

/// How to get from a function's frame to its caller's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FrameRule {
    /// The caller's stack pointer is this plus `size`, and the other offsets count from there.
    pub base: FrameBase,
    pub size: i64,
    /// Unset if the link register still has it.
    pub return_at: Option<i64>,
    /// Unset if the register still has the caller's.
    pub frame_pointer_at: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FrameBase {
    StackPointer,
    FramePointer,
}

/// A place in the same file as one of a path's frames.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PathOffset {
    pub frame: usize,
    pub distance: i64,
}

/// What a copy shows of its line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeapObjects {
    /// The one that was accessed comes first.
    pub objects: Vec<HeapObject>,
    /// Whether a compiled method made the access. Unlike the interpreter, each of its instructions
    /// keeps to one field.
    pub by_compiled_code: bool,
}

/// An object of a JVM's, as it lies in one line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeapObject {
    pub name: Text,
    pub bytes: Option<u64>,
    pub fields: Vec<PlacedField>,
    pub is_metadata: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LineRequest {
    pub line: Address,
    /// The image that the line may lie in, and an address whose place in it is known.
    pub image: Option<(CodeSite, Address)>,
    pub accesses: Vec<AccessRequest>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AccessRequest {
    pub offset: i8,
    pub size: Option<u8>,
    pub code: Option<CodeSite>,
    pub origins: Vec<ArgumentOrigin<CodeSite>>,
}

impl AccessRequest {
    pub fn sites(&self) -> impl Iterator<Item = &CodeSite> {
        self.code.iter().chain(self.origins.iter().map(|origin| &origin.call))
    }
}

/// Why a name is missing, and the cure.
pub type Reason = Text;

impl NameRequest {
    /// Returns all the instructions that the request is about.
    pub fn sites(&self) -> Vec<&CodeSite> {
        match self {
            Self::Code(site) | Self::Frame(site) => vec![site],
            Self::Source(site, _) | Self::Disassembly(site) => vec![site],
            Self::Origins(path) => path.iter().collect(),
            Self::Data(line) => (line.image.iter().map(|(site, _)| site))
                .chain(line.accesses.iter().flat_map(AccessRequest::sites))
                .collect(),
            Self::Objects(..) => Vec::new(),
        }
    }
}

/// The calls that passed an accessed address on, from the innermost outwards.
pub type Origins = Vec<ArgumentOrigin<PathOffset>>;
