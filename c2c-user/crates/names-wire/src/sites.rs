//! Says where an instruction is, and how to reach the files and the process that it belongs to.

use std::ffi::OsString;
use std::fs::Metadata;
use std::hash::Hash;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use c2c_model::{Address, Pid, Text};
use serde::{Deserialize, Serialize};

/// An instruction, with all that the parser needs to find its names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CodeSite {
    File { file: FileSource, offset: u64, depth: Depth },
    Jit { pid: Pid, process: Option<JitSource>, address: Address },
    Kernel { address: Address, depth: Depth },
}

impl CodeSite {
    /// Returns whether the debug information of its binary may be read.
    pub fn allows_debug_info(&self) -> bool {
        let (Self::File { depth, .. } | Self::Kernel { depth, .. }) = self else { return false };
        *depth == Depth::Everything
    }

    /// Returns the file system as the site's process sees it, as far as that is known.
    pub fn view(&self) -> FsView {
        match self {
            Self::File { file, .. } => file.view.clone(),
            Self::Jit { process: Some(process), .. } => process.view.clone(),
            Self::Jit { process: None, .. } | Self::Kernel { .. } => FsView::default(),
        }
    }
}

/// How much of a file the parser may read. It drops a level each time that the file kills or stalls
/// the parser.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Depth {
    Nothing,
    Symbols,
    #[default]
    Everything,
}

/// A file that a process has mapped, with all that is known about how to find it and recognise it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileSource {
    pub path: OsString,
    pub inode: u64,
    pub build_id: Option<Vec<u8>>,
    pub handle: Option<Handle>,
    pub view: FsView,
    pub first_seen: Option<SystemTime>,
}

impl FileSource {
    pub fn name(&self) -> Text {
        Path::new(&self.path).file_name().unwrap_or_default().as_encoded_bytes().into()
    }
}

/// A descriptor that the client holds, as a path under /proc.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Handle {
    /// It is the very file that the process mapped.
    Mapped(OsString),
    /// It is whatever lay at the file's path when the client first looked.
    AtPath(OsString),
}

/// The file system as a process sees it. The fields are `None` if the process had ended, or is
/// known only from a recording.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FsView {
    /// Its root directory, as a path under /proc.
    pub root: Option<OsString>,
    pub owner: Option<Credentials>,
}

/// The user and group ids with which a file is opened.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Credentials {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

impl Credentials {
    pub fn of(file: &Metadata) -> Self {
        Self { uid: file.uid(), gid: file.gid(), groups: Vec::new() }
    }
}

/// A process that compiles code as it runs, with what is needed to find its perf map or its
/// runtime.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JitSource {
    pub view: FsView,
    /// The process's id in its own pid namespace.
    pub own_pid: Pid,
    pub started: SystemTime,
    pub runtime: Option<RuntimeSource>,
}

impl JitSource {
    pub fn perf_map(&self) -> String {
        format!("/tmp/perf-{}.map", self.own_pid)
    }
}

/// A running process that has a language runtime, and the library or program that holds the
/// runtime.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RuntimeSource {
    /// The process's directory in /proc. It is reached through one of the client's descriptors, so
    /// that a later process with the same pid cannot pass for it.
    pub process: OsString,
    pub library: FileSource,
    /// The address at which the library's code is mapped, from the file offset `offset`.
    pub start: Address,
    pub offset: u64,
}
