//! What passes between us and the child: a [`Setup`], then a reply for each request, each after its
//! length. Paths travel as `OsString`, since they need not be UTF-8.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::time::SystemTime;

use c2c_model::{Address, Pid, Text};
use c2c_model::{Geometry, Origin};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Setup {
    pub debug_dirs: Vec<OsString>,
    pub vmlinux: Option<OsString>,
    pub origin: Origin,
    pub geometry: Geometry,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Code(Site),
    Data(LineRequest),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reply<T> {
    pub name: T,
    pub notes: Vec<Text>,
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
}

/// An instruction, with all that the child needs to find its names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Site {
    File { file: FileSource, offset: u64, depth: Depth },
    Jit { pid: Pid, process: Option<JitSource>, address: Address },
    Kernel { address: Address, depth: Depth },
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

/// A descriptor of ours, as a path under /proc.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Handle {
    /// The very file that the process mapped.
    Mapped(OsString),
    /// What lay at its path when we first looked.
    AtPath(OsString),
}

/// The file system as a process sees it. Unset where the process was gone, or is in a recording.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct View {
    /// Its root directory, as a path under /proc.
    pub root: Option<OsString>,
    pub owner: Option<Owner>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JitSource {
    pub view: View,
    /// In its own pid namespace.
    pub own_pid: Pid,
    pub started: SystemTime,
    pub java: bool,
}

pub fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
    to.write_all(&[&(body.len() as u32).to_le_bytes(), &body[..]].concat())?;
    to.flush()
}

pub fn receive<T: DeserializeOwned>(mut from: impl Read) -> io::Result<T> {
    let (mut length, mut body) = ([0; 4], Vec::new());
    from.read_exact(&mut length)?;
    from.take(u32::from_le_bytes(length).into()).read_to_end(&mut body)?;
    postcard::from_bytes(&body).map_err(io::Error::other)
}
