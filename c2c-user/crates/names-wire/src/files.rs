//! Passes files to the parser, which can open none itself. It asks the client, which checks that
//! the current request calls for the file. The opener then hands the parser a descriptor.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::rc::Rc;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};

use crate::framing::{receive, send};
use crate::sites::{FsView, Handle, JitSource, RuntimeSource};

/// A file, or a list of files, that the parser asks for.
#[derive(Debug, Serialize, Deserialize)]
pub enum FileRequest {
    /// An ELF file of which the client holds a descriptor.
    ByHandle(Handle),
    /// An ELF file, as a process would find it.
    Elf(FsView, OsString),
    /// One of the search directories, and a path within it. The file must be an ELF file, a copy of
    /// kallsyms or a perf map.
    InSearchDir(OsString, OsString),
    /// The paths within a `--debug-dir` of the files below it.
    ListDebugDir(OsString),
    Kernel(KernelFile),
    PerfMap(JitSource),
    Memory(RuntimeSource),
    /// A source file that the debug information of this process's program names.
    Source(FsView, OsString),
    /// The source files in a directory, or with `is_tree` also those below it.
    ListSources {
        view: FsView,
        directory: OsString,
        is_tree: bool,
    },
}

/// One of the files that describe the kernel.
#[derive(Debug, Serialize, Deserialize)]
pub enum KernelFile {
    Kallsyms,
    Notes,
    /// The file that `--vmlinux` names.
    Vmlinux,
}

/// The answer to a [`FileRequest`]: an open file, or the paths in a directory.
pub enum Opened {
    File(File),
    Paths(Vec<OsString>),
}

/// The parser's only way to open files. It wraps the function that sends a [`FileRequest`] and
/// waits for the answer.
#[derive(Clone)]
pub struct FileAccess(Rc<dyn Fn(FileRequest) -> io::Result<Opened>>);

impl FileAccess {
    pub fn new(ask: impl Fn(FileRequest) -> io::Result<Opened> + 'static) -> Self {
        Self(Rc::new(ask))
    }

    pub fn open(&self, request: FileRequest) -> io::Result<File> {
        match self.0(request)? {
            Opened::File(file) => Ok(file),
            Opened::Paths(_) => Err(io::ErrorKind::IsADirectory.into()),
        }
    }

    /// Lists a directory. The list is empty if the directory cannot be read.
    pub fn list(&self, request: FileRequest) -> impl Iterator<Item = PathBuf> + use<> {
        let paths = if let Ok(Opened::Paths(paths)) = self.0(request) { paths } else { Vec::new() };
        paths.into_iter().map(PathBuf::from)
    }
}

/// The message that follows the one byte which may carry a descriptor. It is sent as `None` if a
/// file was opened.
#[derive(Serialize, Deserialize)]
enum OpenResult {
    Paths(Vec<OsString>),
    SystemError(i32),
    Refusal(String),
}

pub fn send_opened(socket: &UnixStream, opened: io::Result<Opened>) -> io::Result<()> {
    let (file, outcome) = match opened {
        Ok(Opened::File(file)) => (Some(file), None),
        Ok(Opened::Paths(paths)) => (None, Some(OpenResult::Paths(paths))),
        Err(error) => {
            let refusal = || OpenResult::Refusal(error.to_string());
            (None, Some(error.raw_os_error().map_or_else(refusal, OpenResult::SystemError)))
        }
    };
    let descriptor = file.as_ref().map(File::as_fd);
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut room);
    control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    send(socket, &outcome)
}

pub fn receive_opened(socket: &UnixStream) -> io::Result<Opened> {
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut room);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    match receive(socket)? {
        // The kernel drops a descriptor for which we have no room.
        None => Ok(Opened::File(descriptor.ok_or(rustix::io::Errno::MFILE)?.into())),
        Some(OpenResult::Paths(paths)) => Ok(Opened::Paths(paths)),
        Some(OpenResult::SystemError(number)) => Err(io::Error::from_raw_os_error(number)),
        Some(OpenResult::Refusal(why)) => Err(io::Error::other(why)),
    }
}

pub fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
