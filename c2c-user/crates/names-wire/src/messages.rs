//! Defines the client's requests and the parser's replies.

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

/// The settings that the parser and the opener get when they start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChildSetup {
    /// The directories of `--debug-dir`, in which a file may have any name.
    pub debug_dirs: Vec<OsString>,
    /// The directories in which perf and debuginfod's clients keep files.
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
    /// Returns all the directories in which debug files are looked for, in order.
    pub fn search_dirs(&self) -> impl Iterator<Item = OsString> {
        // A debug package may have been unpacked there.
        let unpacked = (self.debug_dirs.iter())
            .map(|dir| Path::new(dir).join(SYSTEM_DEBUG_DIR.trim_start_matches('/')).into());
        (self.debug_dirs.iter().cloned().chain(unpacked))
            .chain([SYSTEM_DEBUG_DIR.into()])
            .chain(self.caches.iter().cloned())
    }
}

/// One question for the parser. The [`NameAnswer`] of the same name answers it.
#[derive(Serialize, Deserialize)]
pub enum NameRequest {
    Code(CodeSite),
    Frame(CodeSite),
    Origins(Vec<CodeSite>),
    Data(DataRequest),
    Objects(RuntimeSource, Vec<ObjectCopy>),
    /// The source text at a location. The site is an instruction whose debug information gave that
    /// location.
    Source(CodeSite, Location),
    Disassembly(CodeSite),
}

/// A message from the parser. For each request it asks for any number of files, and then replies.
#[derive(Serialize, Deserialize)]
pub enum ParserMessage {
    Needs(FileRequest),
    Replies(Reply),
}

/// The answer to one request, with notes for the report and the files that could not be found.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    pub answer: NameAnswer,
    pub notes: Vec<Text>,
    pub missing: Vec<MissingFile>,
}

/// The parser's answer to the [`NameRequest`] of the same name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum NameAnswer {
    Code(CodeName),
    Frame(FrameInfo),
    Origins(Origins),
    Data(DataName),
    /// There is one result for each copy of memory.
    Objects(Vec<Result<HeapObjects, Text>>),
    Source(Arc<SourceText>),
    Disassembly(Arc<Disassembly>),
    /// The child could not be asked, failed, or found nothing.
    Nothing,
}

/// A file that was not found, and would give more names if debuginfod supplied it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MissingFile {
    pub id: BuildId,
    pub artifact: Artifact,
    /// The name of the binary that it belongs to.
    pub name: Text,
}

/// The kind of file to ask a debuginfod server for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Artifact {
    DebugFile,
    Executable,
}

impl Artifact {
    /// Returns the word for it in debuginfod's URLs and in its cache.
    pub fn name(self) -> &'static str {
        match self {
            Self::DebugFile => "debuginfo",
            Self::Executable => "executable",
        }
    }
}

/// What a stack unwinder needs to know about one byte of code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FrameInfo {
    /// Whether a call can end with this byte, so that the next byte can be a return address.
    pub ends_call: bool,
    pub rule: Option<FrameRule>,
}

/// A rule for unwinding from a function's stack frame to its caller's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FrameRule {
    /// The caller's stack pointer is this plus `size`, and the other offsets count from there.
    pub base: FrameBase,
    pub size: i64,
    /// Where the return address is saved. This is `None` if the link register still has it.
    pub return_at: Option<i64>,
    /// Where the caller's frame pointer is saved. This is `None` if the register still has it.
    pub frame_pointer_at: Option<i64>,
}

/// The register that a [`FrameRule`] counts from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FrameBase {
    StackPointer,
    FramePointer,
}

/// An instruction, given as its distance in bytes from one of the frames of a call path. Both are
/// in the same file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PathOffset {
    pub frame: usize,
    pub distance: i64,
}

/// The objects that a runtime found in one copy of the memory around an access.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeapObjects {
    /// The object that was accessed comes first.
    pub objects: Vec<HeapObject>,
    /// Whether compiled code made the access. Unlike an interpreter's instructions, each of its
    /// instructions keeps to one field.
    pub by_compiled_code: bool,
}

/// An object of a language runtime, with those of its fields that lie in one cache line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeapObject {
    pub name: Text,
    pub bytes: Option<u64>,
    pub fields: Vec<PlacedField>,
    pub is_metadata: bool,
}

/// A cache line to be named, with the accesses that were seen in it.
#[derive(Debug, Serialize, Deserialize)]
pub struct DataRequest {
    pub line: Address,
    /// A site in the binary whose image may contain the line, and the address of that site in the
    /// process.
    pub image: Option<(CodeSite, Address)>,
    /// Whether no file backs the line.
    pub is_anonymous: bool,
    pub accesses: Vec<AccessRequest>,
}

/// One access to a line. It has an offset in the line, an instruction, and the calls that passed
/// the address to that instruction's function.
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

/// A message that says why a name is missing, and how to get it.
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
