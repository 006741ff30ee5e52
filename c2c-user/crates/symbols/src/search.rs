//! Finds a binary and its debug file. A file counts only if it is provably of the same build.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use c2c_model::{BuildId, RunOrigin};
use c2c_names_wire::{
    Artifact, ChildSetup, FileAccess, FileRequest, FileSource, FsView, Handle, MissingFile, Reason,
    SYSTEM_DEBUG_DIR,
};
use hex::encode as hex;
use object::Object;

use crate::binary::{ElfBinary, FindRuntime};
use crate::elf::{self, Elf, ElfCandidate, Parsed};

/// A debug file with no build id has to be read whole, for its checksum.
const MAX_CHECKSUMMED_BYTES: usize = 2 << 30;

/// The directories in which binaries and debug files are looked for.
pub struct FileSearch {
    pub files: FileAccess,
    dirs: Vec<OsString>,
    /// The directories of `--debug-dir`, in which a file may have any name.
    given: Vec<OsString>,
    origin: RunOrigin,
    find_runtime: FindRuntime,
}

impl FileSearch {
    pub fn new(setup: &ChildSetup, files: FileAccess, find_runtime: FindRuntime) -> Self {
        // The opener may be able to look into one that we cannot.
        let may_exist = |dir: &OsString| Path::new(dir).try_exists().unwrap_or(true);
        let dirs = setup.search_dirs().filter(may_exist).collect();
        let (given, origin) = (setup.debug_dirs.clone(), setup.origin.clone());
        Self { files, dirs, given, origin, find_runtime }
    }

    pub fn binary(&self, source: &FileSource) -> Result<ElfBinary, Reason> {
        let path = source.path.as_bytes();
        let path = Path::new(OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)));
        let shown = path.display();
        let elf = match (&source.build_id, &self.origin) {
            (Some(id), _) => self.by_build_id(id, path, &source.view).ok_or_else(|| {
                format!("{shown} with build id {} is not on this machine; put it in a --debug-dir, or unpack `perf archive` in ~/.debug", hex(id))
            })?,
            (None, RunOrigin::Recording { .. } | RunOrigin::Snapshot { .. }) => {
                return Err(format!("the recording has no build id for {shown}, so no file can be matched to it; link with -Wl,--build-id, and record with --buildid-all").into());
            }
            (None, RunOrigin::Journal { began }) => self.open_mapped(source, path, Some(*began)).map_err(|error| format!("the journal lacks the names in {shown}, which cannot be read here: {error}; open the journal where it was made, with that file in place"))?,
            (None, RunOrigin::Live) => self.open_mapped(source, path, source.first_seen).map_err(|error| format!("cannot read {shown}: {error}; keep the file in place, and profile it again"))?,
        };
        let mut binary = self.with_debug_file(elf, path, &source.view);
        if let RunOrigin::Snapshot { kept, .. } = &self.origin {
            binary.kept =
                kept.iter().find(|(it, _)| Some(&it.id.0) == source.build_id.as_ref()).cloned();
        } else if !binary.elf.has(".text") {
            binary.missing.extend(downloadable(source, &self.origin));
        }
        Ok(binary)
    }

    pub fn with_debug_file(&self, elf: Elf, path: &Path, view: &FsView) -> ElfBinary {
        // With no process to ask, whoever owns the binary wrote the paths in it.
        let owner = view.owner.clone().or_else(|| elf.owner());
        let view = FsView { root: view.root.clone(), owner };
        let mut binary = ElfBinary::new(path, elf, self.find_runtime);
        if !binary.has_dwarf() {
            binary.debug = self.debug_file(&binary.elf, path, &view);
        }
        binary.supplement = self.supplement(binary.described(), path, &view);
        let lacking = match binary.described().parsed.gnu_debugaltlink() {
            _ if !binary.has_dwarf() => binary.elf.build_id(),
            Ok(Some((_, id))) if binary.supplement.is_none() => Some(id),
            _ => None,
        };
        let (artifact, name) = (Artifact::DebugFile, binary.name.clone());
        binary.missing.extend(lacking.map(|id| MissingFile {
            id: BuildId(id.into()),
            artifact,
            name,
        }));
        binary
    }

    /// Finds the binary with a build id, or else its debug file, which has its symbols but not its
    /// code.
    pub fn by_build_id(&self, id: &[u8], path: &Path, view: &FsView) -> Option<Elf> {
        let mut inside = vec![path.strip_prefix("/").unwrap_or(path).to_owned()];
        inside.extend(path.file_name().map(PathBuf::from));
        inside.extend(cached(id, Artifact::Executable));
        inside.extend(build_id_paths(id, &["/elf", "/vdso", "", ".debug", "/debug"]));
        inside.extend(cached(id, Artifact::DebugFile));
        let files = self
            .open(view, path)
            .into_iter()
            .chain(self.in_dirs(&inside))
            .chain(self.in_debug_dirs());
        first_match(files, |candidate| candidate.has_build_id(id))
    }

    /// Opens the files that exist at these paths within the search directories.
    pub fn in_dirs(&self, paths: &[PathBuf]) -> impl Iterator<Item = File> {
        paths.iter().flat_map(|path| self.dirs.iter().filter_map(|dir| self.in_dir(dir, path)))
    }

    /// Opens the files at `inside` in the search directories, then those at `in_root` as the
    /// process sees them, and then every file in a `--debug-dir`.
    fn candidates(
        &self,
        inside: &[PathBuf],
        view: &FsView,
        in_root: impl Iterator<Item = PathBuf>,
    ) -> impl Iterator<Item = File> {
        let in_root = in_root.filter_map(|path| self.open(view, &path).ok());
        self.in_dirs(inside).chain(in_root).chain(self.in_debug_dirs())
    }

    fn in_debug_dirs(&self) -> impl Iterator<Item = File> {
        self.given.iter().flat_map(|dir| {
            let paths = self.files.list(FileRequest::ListDebugDir(dir.clone()));
            paths.filter_map(|path| self.in_dir(dir, &path))
        })
    }

    fn in_dir(&self, dir: &OsStr, path: &Path) -> Option<File> {
        self.files.open(FileRequest::InSearchDir(dir.into(), path.into())).ok()
    }

    fn open(&self, view: &FsView, path: &Path) -> io::Result<File> {
        self.files.open(FileRequest::Elf(view.clone(), path.into()))
    }

    /// Opens the file that a process mapped, unless it has been written to since it was `seen`.
    fn open_mapped(
        &self,
        source: &FileSource,
        path: &Path,
        seen: Option<SystemTime>,
    ) -> io::Result<Elf> {
        let open = |handle: &Handle| self.files.open(FileRequest::ByHandle(handle.clone()));
        let file = match &source.handle {
            Some(handle @ Handle::Mapped(_)) => open(handle),
            Some(handle) => open(handle).and_then(|file| same_inode(file, source)),
            None => Err(io::ErrorKind::NotFound.into()),
        };
        let file = file.or_else(|_| same_inode(self.open(&source.view, path)?, source))?;
        let metadata = file.metadata()?;
        // Deleting a file changes only its ctime, and an mtime can be set to anything.
        let ctime = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
        let changed = SystemTime::UNIX_EPOCH.checked_add(ctime);
        let written = metadata.modified().ok().filter(|&at| at <= SystemTime::now()).min(changed);
        if seen.is_some() && written > seen {
            return Err(io::Error::other("it was overwritten after the run began"));
        }
        ElfCandidate::new(file)?.keep()
    }

    fn debug_file(&self, elf: &Elf, path: &Path, view: &FsView) -> Option<Elf> {
        let link = elf.parsed.gnu_debuglink().ok().flatten();
        let (directory, name) = (path.parent()?, path.file_name()?);
        let linked = link.and_then(|(name, _)| Path::new(OsStr::from_bytes(name)).file_name());
        let suffixed = Path::new(name).with_added_extension("debug");
        let names: Vec<&Path> =
            linked.map(Path::new).into_iter().chain([&*suffixed, Path::new(name)]).collect();

        let mut inside = Vec::new();
        if let Some(id) = elf.build_id() {
            inside.extend(build_id_paths(id, &[".debug", "/debug", "/elf"]));
            inside.extend(cached(id, Artifact::DebugFile));
        }
        let mirror = directory.strip_prefix("/").unwrap_or(directory);
        inside.extend(names.iter().flat_map(|name| [mirror.join(name), name.into()]));
        let beside = names
            .iter()
            .flat_map(|name| [directory.join(name), directory.join(".debug").join(name)]);
        let is_useful =
            |it: &Parsed| elf::has_dwarf(it) || (elf::has(it, ".symtab") && !elf.has(".symtab"));
        let is_same_build = |candidate: &ElfCandidate| match (elf.build_id(), candidate.bytes()) {
            (Some(id), _) => candidate.has_build_id(id),
            (None, bytes) => link.is_some_and(|(_, sum)| {
                bytes.len() <= MAX_CHECKSUMMED_BYTES && crc32fast::hash(bytes) == sum
            }),
        };
        let files = self.candidates(&inside, view, beside.chain(in_system_dir(&inside)));
        first_match(files, |it| it.parse().is_ok_and(|it| is_useful(&it)) && is_same_build(it))
    }

    /// Finds the supplementary file, into which dwz moves the debug information that a package's
    /// files share.
    fn supplement(&self, debug: &Elf, path: &Path, view: &FsView) -> Option<Elf> {
        let (name, id) = debug.parsed.gnu_debugaltlink().ok()??;
        let name = Path::new(OsStr::from_bytes(name));
        let mut inside = build_id_paths(id, &[".debug"]);
        inside.extend(cached(id, Artifact::DebugFile));
        inside.push(name.iter().skip_while(|part| *part != ".dwz").collect());
        inside.extend(name.file_name().map(PathBuf::from));
        let in_root = in_system_dir(&inside).chain([path.parent()?.join(name)]);
        first_match(self.candidates(&inside, view, in_root), |candidate| candidate.has_build_id(id))
    }
}

fn first_match(
    files: impl Iterator<Item = File>,
    wanted: impl Fn(&ElfCandidate) -> bool,
) -> Option<Elf> {
    files.filter_map(|file| ElfCandidate::new(file).ok()).find(wanted)?.keep().ok()
}

fn same_inode(file: File, source: &FileSource) -> io::Result<File> {
    // overlayfs may put the layer's number in the high bits.
    let same = file.metadata()?.ino() as u32 == source.inode as u32;
    if same { Ok(file) } else { Err(io::Error::other("another file has replaced it")) }
}

/// Returns the file to download for a binary that is known only by its build id. A snapshot needs
/// only the debug file, since it has kept what it needs of the code.
pub fn downloadable(source: &FileSource, origin: &RunOrigin) -> Option<MissingFile> {
    let artifact = match origin {
        RunOrigin::Snapshot { .. } => Artifact::DebugFile,
        _ => Artifact::Executable,
    };
    let id = true_ids(source.build_id.as_ref()?).last()?;
    Some(MissingFile { id: BuildId(id.into()), artifact, name: source.name() })
}

/// Returns the paths at which debug packages and perf's cache keep a build.
pub fn build_id_paths(id: &[u8], endings: &[&str]) -> Vec<PathBuf> {
    let ids = true_ids(id).filter_map(<[u8]>::split_first);
    let stems = ids.map(|(first, rest)| format!(".build-id/{first:02x}/{}", hex(rest)));
    stems.flat_map(|stem| endings.iter().map(move |end| format!("{stem}{end}").into())).collect()
}

fn in_system_dir(paths: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    paths.iter().map(|path| Path::new(SYSTEM_DEBUG_DIR).join(path))
}

/// Returns the paths at which debuginfod's clients keep a file.
fn cached(id: &[u8], artifact: Artifact) -> impl Iterator<Item = PathBuf> {
    true_ids(id).map(move |id| Path::new(&hex(id)).join(artifact.name()))
}

/// Returns a build id as it is, and then without what may be perf's padding.
fn true_ids(id: &[u8]) -> impl Iterator<Item = &[u8]> {
    let unpadded = [16, 8].into_iter().filter_map(|length| id.split_at_checked(length));
    let is_padding = |bytes: &[u8]| !bytes.is_empty() && bytes.iter().all(|&byte| byte == 0);
    [id].into_iter().chain(unpadded.filter(move |(_, rest)| is_padding(rest)).map(|(id, _)| id))
}
