//! Runs the opener, a process that opens files for the parser and parses none. It has our
//! privileges. It is a process of its own because a file system can keep an open waiting for ever.
//!
//! The parser chooses some of the paths, so each kind of request gives only one kind of file.

mod rights;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use c2c_launch::sandbox::NOBODY;
use c2c_names_wire::{
    ChildSetup, Credentials, FileRequest, FsView, Handle, KernelFile, Opened, path_of, receive,
    send_opened,
};
use object::elf::{ELFMAG, ET_CORE};

use crate::helper::{own_socket, sibling_socket};

const SOURCE_EXTENSIONS: &str = "c h cc cpp cxx c++ hh hpp hxx h++ tcc inl ipp inc cu cuh rs go java \
    kt scala f for f77 f90 f95 f03 f08 s asm zig d swift m mm";
/// These limit the directory entries that are looked at below a `--debug-dir`, and for one
/// declaration.
const MAX_DEBUG_ENTRIES: usize = 4096;
const MAX_SOURCE_ENTRIES: usize = 1000;

/// Runs the opener process. Its requests come from the client, and its answers go to the parser.
pub fn open() -> anyhow::Result<()> {
    _ = nix::sys::prctl::set_name(c"c2c-live-files");
    std::thread::spawn(|| {
        c2c_launch::wait_for_hang_up(io::stdin());
        std::process::exit(0)
    });
    let (parent, parser) = (own_socket()?, sibling_socket()?);
    let setup = receive(&parent)?;
    loop {
        send_opened(&parser, answer(receive(&parent)?, &setup))?;
    }
}

pub fn answer(request: FileRequest, setup: &ChildSetup) -> io::Result<Opened> {
    let file = match request {
        FileRequest::ByHandle(Handle::Mapped(path) | Handle::AtPath(path)) => {
            elf(rights::open(path)?)
        }
        FileRequest::Elf(view, path) => elf(rights::open_in(&view, path.as_ref())?),
        FileRequest::InSearchDir(dir, path) => in_search_dir(dir.as_ref(), path.as_ref()),
        FileRequest::Kernel(KernelFile::Kallsyms) => rights::open("/proc/kallsyms"),
        FileRequest::Kernel(KernelFile::Notes) => rights::open("/sys/kernel/notes"),
        FileRequest::Kernel(KernelFile::Vmlinux) => {
            elf(rights::open(setup.vmlinux.as_ref().ok_or(io::ErrorKind::NotFound)?)?)
        }
        FileRequest::PerfMap(process) => {
            rights::open_in(&process.view, process.perf_map().as_ref())
        }
        FileRequest::Memory(jvm) => rights::open(Path::new(&jvm.process).join("mem")),
        FileRequest::Source(view, path) => source(&source_reader(&view, setup), path.as_ref()),
        FileRequest::ListDebugDir(dir) => {
            let below = files_below(dir.as_ref(), true, MAX_DEBUG_ENTRIES);
            return Ok(Opened::Paths(below.into_iter().map(OsString::from).collect()));
        }
        FileRequest::ListSources { view, directory, is_tree } => {
            let list = || Ok(files_below(directory.as_ref(), is_tree, MAX_SOURCE_ENTRIES));
            let sources = rights::as_user(&source_reader(&view, setup), list)?
                .into_iter()
                .filter(|it| is_source(it));
            return Ok(Opened::Paths(sources.map(OsString::from).collect()));
        }
    };
    file.map(Opened::File)
}

/// Refuses all but ELF files of code. A core dump and /proc/kcore are ELF files too, but hold
/// memory.
fn elf(file: File) -> io::Result<File> {
    let mut header = [0; 18];
    let is_elf = file.read_exact_at(&mut header, 0).is_ok() && header.starts_with(&ELFMAG);
    match is_elf && !header.ends_with(&ET_CORE.to_le_bytes()) {
        true => Ok(file),
        false => Err(io::Error::other("not an ELF file of code")),
    }
}

/// Opens a file with the rights of the directory's owner, who decides what its links lead to.
fn in_search_dir(dir: &Path, path: &Path) -> io::Result<File> {
    let file =
        rights::as_user(&Credentials::of(&dir.metadata()?), || rights::open(dir.join(path)))?;
    let is_list = path.ends_with("kallsyms") || path.extension().is_some_and(|it| it == "map");
    if is_list { Ok(file) } else { elf(file) }
}

/// Returns whose rights a source file is read with: those of the user who called sudo, or else of
/// the target's owner. Source is looked for among our own files, on which the user of a container
/// has no rights.
fn source_reader(view: &FsView, setup: &ChildSetup) -> Credentials {
    let of_target = || view.owner.clone().filter(|_| rights::has_our_root(view));
    let nobody = Credentials { uid: NOBODY, gid: NOBODY, groups: Vec::new() };
    setup.caller.clone().or_else(of_target).unwrap_or(nobody)
}

/// Opens a source file. Debug information can give any path, so the file must be named like source.
fn source(reader: &Credentials, path: &Path) -> io::Result<File> {
    let refusal = || io::Error::other("not a source file");
    is_source(path).then_some(()).ok_or_else(refusal)?;
    let file = rights::as_user(reader, || rights::open(path))?;
    // A link can have any name, so the name of the file itself is checked too.
    is_source(&path_of(&file).read_link()?).then_some(file).ok_or_else(refusal)
}

fn is_source(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    SOURCE_EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known))
}

/// Lists up to `room` entries below `top`, and returns the files' paths within it. The nearest come
/// first, so that a large subdirectory hides nothing above it. No link is descended into.
fn files_below(top: &Path, is_tree: bool, mut room: usize) -> Vec<PathBuf> {
    let (mut waiting, mut files) = (VecDeque::from([PathBuf::new()]), Vec::new());
    while let Some(dir) = waiting.pop_front().filter(|_| room > 0) {
        for entry in top.join(&dir).read_dir().into_iter().flatten().flatten().take(room) {
            room -= 1;
            let path = dir.join(entry.file_name());
            match entry.file_type().is_ok_and(|it| it.is_dir()) {
                true => waiting.extend(is_tree.then_some(path)),
                false => files.push(path),
            }
        }
    }
    files
}
