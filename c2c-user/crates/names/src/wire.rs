//! What passes between us and the parser: a [`Setup`], then a reply for each request, each after its
//! length. Paths travel as `OsString`, since they need not be UTF-8.

use std::ffi::OsString;
use std::fs::Metadata;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use c2c_model::{
    Address, ArgumentOrigin, BuildId, CodeName, DataName, Disassembly, Geometry, Location,
    ObjectCopy, Pid, PlacedField, RunOrigin, SourceText, Text,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::files::FileRequest;

/// No sound message is as long.
const MAX_MESSAGE_BYTES: u32 = 256 << 20;
pub const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Setup {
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
    pub caller: Option<Owner>,
}

impl Setup {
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
pub enum Request {
    Code(Site),
    Frame(Site),
    Leads(Vec<Site>),
    Data(LineRequest),
    Objects(JvmSource, Vec<ObjectCopy>),
    /// With an instruction whose debug information gave the location.
    Source(Site, Location),
    Disassembly(Site),
}

/// The parser asks for any number of files, and then replies.
#[derive(Serialize, Deserialize)]
pub enum FromParser {
    Needs(FileRequest),
    Replies(Reply),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    pub answer: Answer,
    pub notes: Vec<Text>,
    pub wanted: Vec<Wanted>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    Code(CodeName),
    Frame(FrameFacts),
    Leads(Vec<ArgumentOrigin<PathPlace>>),
    Data(DataName),
    /// One for each copy.
    Objects(Vec<Result<JavaObjects, Text>>),
    Source(Arc<SourceText>),
    Disassembly(Arc<Disassembly>),
    /// The child could not be asked, failed, or found nothing.
    Nothing,
}

/// A file that would give more names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wanted {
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
pub struct FrameFacts {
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
pub struct PathPlace {
    pub frame: usize,
    pub distance: i64,
}

/// What a copy shows of its line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JavaObjects {
    /// The one that was accessed comes first.
    pub objects: Vec<JavaObject>,
    /// Whether a compiled method made the access. Unlike the interpreter, each of its instructions
    /// keeps to one field.
    pub by_method: bool,
}

/// An object of a JVM's, as it lies in one line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JavaObject {
    pub name: Text,
    pub bytes: Option<u64>,
    pub fields: Vec<PlacedField>,
    pub is_metadata: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LineRequest {
    pub line: Address,
    /// The image that the line may lie in, and an address whose place in it is known.
    pub image: Option<(Site, Address)>,
    pub accesses: Vec<AccessRequest>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AccessRequest {
    pub offset: i8,
    pub size: Option<u8>,
    pub code: Option<Site>,
    pub leads: Vec<ArgumentOrigin<Site>>,
}

impl AccessRequest {
    pub fn sites(&self) -> impl Iterator<Item = &Site> {
        self.code.iter().chain(self.leads.iter().map(|lead| &lead.call))
    }
}

/// An instruction, with all that the parser needs to find its names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Site {
    File { file: FileSource, offset: u64, depth: Depth },
    Jit { pid: Pid, process: Option<JitSource>, address: Address },
    Kernel { address: Address, depth: Depth },
}

impl Site {
    /// That of its process, as far as one is known.
    pub fn view(&self) -> View {
        match self {
            Self::File { file, .. } => file.view.clone(),
            Self::Jit { process: Some(process), .. } => process.view.clone(),
            Self::Jit { process: None, .. } | Self::Kernel { .. } => View::default(),
        }
    }
}

/// How much of a file to read: less, each time that it kills or stalls the child.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Depth {
    Nothing,
    Symbols,
    #[default]
    Everything,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileSource {
    pub path: OsString,
    pub inode: u64,
    pub build_id: Option<Vec<u8>>,
    pub handle: Option<Handle>,
    pub view: View,
    pub first_seen: Option<SystemTime>,
}

impl FileSource {
    pub fn name(&self) -> Text {
        Path::new(&self.path).file_name().unwrap_or_default().as_encoded_bytes().into()
    }
}

/// A descriptor of ours, as a path under /proc.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Handle {
    /// The very file that the process mapped.
    Mapped(OsString),
    /// What lay at its path when we first looked.
    AtPath(OsString),
}

/// The file system as a process sees it. Unset where the process was gone, or is in a recording.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct View {
    /// Its root directory, as a path under /proc.
    pub root: Option<OsString>,
    pub owner: Option<Owner>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

impl Owner {
    pub fn of(file: &Metadata) -> Self {
        Self { uid: file.uid(), gid: file.gid(), groups: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JitSource {
    pub view: View,
    /// In its own pid namespace.
    pub own_pid: Pid,
    pub started: SystemTime,
    pub jvm: Option<JvmSource>,
}

impl JitSource {
    pub fn perf_map(&self) -> String {
        format!("/tmp/perf-{}.map", self.own_pid)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JvmSource {
    /// Its directory in /proc, through a descriptor of ours, so that no later process passes for it.
    pub process: OsString,
    pub library: FileSource,
    /// Where the library's code is mapped, and from which offset.
    pub start: Address,
    pub offset: u64,
}

pub fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
    to.write_all(&[&(body.len() as u32).to_le_bytes(), &body[..]].concat())?;
    to.flush()
}

pub fn receive<T: DeserializeOwned>(mut from: impl Read) -> io::Result<T> {
    let (mut length, mut body) = ([0; 4], Vec::new());
    from.read_exact(&mut length)?;
    from.take(u32::from_le_bytes(length).min(MAX_MESSAGE_BYTES).into()).read_to_end(&mut body)?;
    postcard::from_bytes(&body).map_err(io::Error::other)
}
