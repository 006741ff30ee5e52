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

    /// That of its process, as far as one is known.
    pub fn view(&self) -> FsView {
        match self {
            Self::File { file, .. } => file.view.clone(),
            Self::Jit { process: Some(process), .. } => process.view.clone(),
            Self::Jit { process: None, .. } | Self::Kernel { .. } => FsView::default(),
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
    pub view: FsView,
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
pub struct FsView {
    /// Its root directory, as a path under /proc.
    pub root: Option<OsString>,
    pub owner: Option<Credentials>,
}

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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JitSource {
    pub view: FsView,
    /// In its own pid namespace.
    pub own_pid: Pid,
    pub started: SystemTime,
    pub runtime: Option<RuntimeSource>,
}

impl JitSource {
    pub fn perf_map(&self) -> String {
        format!("/tmp/perf-{}.map", self.own_pid)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RuntimeSource {
    /// Its directory in /proc, through a descriptor of ours, so that no later process passes for it.
    pub process: OsString,
    pub library: FileSource,
    /// Where the library's code is mapped, and from which offset.
    pub start: Address,
    pub offset: u64,
}
