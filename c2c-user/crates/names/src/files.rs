//! How the parser gets its files. It can open none itself, so it asks us. We check that the question
//! at hand calls for the file, and the opener then hands it a descriptor.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::rc::Rc;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};

use crate::wire::{self, AccessRequest, Handle, JitSource, JvmSource, Request, Setup, Site, View};

#[derive(Debug, Serialize, Deserialize)]
pub enum FileRequest {
    /// An ELF file of which we hold a descriptor.
    Held(Handle),
    /// An ELF file, as a process would find it.
    Elf(View, OsString),
    /// One of the search directories, and a path within it. The file must be an ELF file, a copy of
    /// kallsyms or a perf map.
    InSearchDir(OsString, OsString),
    /// The paths within a `--debug-dir` of the files below it.
    ListDebugDir(OsString),
    Kernel(KernelFile),
    PerfMap(JitSource),
    Memory(JvmSource),
    /// A source file that the debug information of this process's program names.
    Source(View, OsString),
    /// The source files in a directory, or with `is_tree` also those below it.
    ListSources {
        view: View,
        directory: OsString,
        is_tree: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum KernelFile {
    Kallsyms,
    Notes,
    /// The one that `--vmlinux` names.
    Vmlinux,
}

pub enum Opened {
    File(File),
    Paths(Vec<OsString>),
}

impl FileRequest {
    /// Whether a sound parser can need it to answer `request`. One that a file has taken over gets no
    /// other process's files, memory or rights.
    pub fn serves(&self, request: &Request, setup: &Setup) -> bool {
        let sites = request.sites();
        let processes = || {
            sites.iter().filter_map(|site| match site {
                Site::Jit { process, .. } => process.as_ref(),
                _ => None,
            })
        };
        let asked = if let Request::Objects(jvm, _) = request { Some(jvm) } else { None };
        let jvms = || processes().filter_map(|process| process.jvm.as_ref()).chain(asked);
        let files = || {
            let own = sites.iter().filter_map(|site| match site {
                Site::File { file, .. } => Some(file),
                _ => None,
            });
            own.chain(jvms().map(|jvm| &jvm.library))
        };
        // Where no process is known, the parser names the owner of a file, who has no more rights
        // than we do.
        let is_given = |view: &View| {
            let mut given =
                sites.iter().map(|site| site.view()).chain(files().map(|it| it.view.clone()));
            given.any(|it| it.root == view.root && (it.owner.is_none() || it.owner == view.owner))
        };
        match self {
            Self::Held(handle) => files().any(|file| file.handle.as_ref() == Some(handle)),
            Self::Elf(view, _) => is_given(view),
            Self::InSearchDir(dir, _) => setup.search_dirs().any(|it| it == *dir),
            Self::ListDebugDir(dir) => setup.debug_dirs.contains(dir),
            Self::Kernel(_) => sites.iter().any(|site| matches!(site, Site::Kernel { .. })),
            Self::PerfMap(process) => processes().any(|it| it == process),
            Self::Memory(jvm) => jvms().any(|it| it == jvm),
            Self::Source(view, _) | Self::ListSources { view, .. } => {
                !setup.no_source && is_given(view)
            }
        }
    }
}

impl Request {
    fn sites(&self) -> Vec<&Site> {
        match self {
            Self::Code(site)
            | Self::Frame(site)
            | Self::Source(site, _)
            | Self::Disassembly(site) => {
                vec![site]
            }
            Self::Leads(path) => path.iter().collect(),
            Self::Data(line) => (line.image.iter().map(|(site, _)| site))
                .chain(line.accesses.iter().flat_map(AccessRequest::sites))
                .collect(),
            Self::Objects(..) => Vec::new(),
        }
    }
}

/// The parser's way to a file.
#[derive(Clone)]
pub struct Files(Rc<dyn Fn(FileRequest) -> io::Result<Opened>>);

impl Files {
    pub fn new(ask: impl Fn(FileRequest) -> io::Result<Opened> + 'static) -> Self {
        Self(Rc::new(ask))
    }

    pub fn open(&self, request: FileRequest) -> io::Result<File> {
        match self.0(request)? {
            Opened::File(file) => Ok(file),
            Opened::Paths(_) => Err(io::ErrorKind::IsADirectory.into()),
        }
    }

    /// Empty if the directory cannot be read.
    pub fn list(&self, request: FileRequest) -> impl Iterator<Item = PathBuf> + use<> {
        let paths = if let Ok(Opened::Paths(paths)) = self.0(request) { paths } else { Vec::new() };
        paths.into_iter().map(PathBuf::from)
    }
}

/// What follows the one byte that may carry a descriptor.
#[derive(Serialize, Deserialize)]
enum Outcome {
    Paths(Vec<OsString>),
    SystemError(i32),
    Refusal(String),
}

pub fn send(socket: &UnixStream, opened: io::Result<Opened>) -> io::Result<()> {
    let (file, outcome) = match opened {
        Ok(Opened::File(file)) => (Some(file), None),
        Ok(Opened::Paths(paths)) => (None, Some(Outcome::Paths(paths))),
        Err(error) => {
            let refusal = || Outcome::Refusal(error.to_string());
            (None, Some(error.raw_os_error().map_or_else(refusal, Outcome::SystemError)))
        }
    };
    let descriptor = file.as_ref().map(File::as_fd);
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut room);
    control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    wire::send(socket, &outcome)
}

pub fn receive(socket: &UnixStream) -> io::Result<Opened> {
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut room);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    match wire::receive(socket)? {
        // The kernel drops a descriptor for which we have no room.
        None => Ok(Opened::File(descriptor.ok_or(rustix::io::Errno::MFILE)?.into())),
        Some(Outcome::Paths(paths)) => Ok(Opened::Paths(paths)),
        Some(Outcome::SystemError(number)) => Err(io::Error::from_raw_os_error(number)),
        Some(Outcome::Refusal(why)) => Err(io::Error::other(why)),
    }
}

#[cfg(test)]
mod tests {
    use c2c_model::Address;

    use super::*;
    use crate::wire::{Depth, FileSource, Owner};

    #[test]
    fn the_parser_gets_only_what_its_question_calls_for() {
        let view = |uid| View {
            root: Some("/proc/1/fd/7".into()),
            owner: Some(Owner { uid, gid: uid, groups: Vec::new() }),
        };
        let handle = |number| Handle::Mapped(format!("/proc/1/fd/{number}").into());
        let file =
            FileSource { view: view(1000), handle: Some(handle(8)), ..FileSource::default() };
        let jvm = JvmSource {
            process: "/proc/1".into(),
            library: file.clone(),
            start: Address(0),
            offset: 0,
        };
        let request = Request::Code(Site::File { file, offset: 0, depth: Depth::Everything });
        let setup = Setup { debug_dirs: vec!["debug".into()], ..Setup::default() };
        let source = || FileRequest::Source(view(1000), "main.c".into());
        for (wanted, is_given) in [
            (FileRequest::Held(handle(8)), true),
            (FileRequest::Held(handle(9)), false),
            (FileRequest::Elf(view(1000), "/any".into()), true),
            (FileRequest::Elf(view(0), "/any".into()), false),
            (FileRequest::Elf(View { root: None, ..view(1000) }, "/any".into()), false),
            (FileRequest::InSearchDir("debug".into(), "any".into()), true),
            (FileRequest::InSearchDir("/root".into(), "any".into()), false),
            (FileRequest::ListDebugDir("/root".into()), false),
            (FileRequest::Kernel(KernelFile::Kallsyms), false),
            (FileRequest::Memory(jvm), false),
            (source(), true),
            (FileRequest::Source(view(0), "main.c".into()), false),
        ] {
            assert_eq!(wanted.serves(&request, &setup), is_given, "{wanted:?}");
        }
        assert!(!source().serves(&request, &Setup { no_source: true, ..setup }));
    }
}
