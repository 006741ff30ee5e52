//! Finding a binary and its debug file. A file counts only if it is provably of the same build.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use c2c_launch::Caller;
use c2c_model::{BuildId, Origin};
use hex::encode as hex;
use object::Object;

use super::binary::Binary;
use super::elf::{self, Candidate, Elf};
use super::{Unnamed, rights};
use crate::wire::{Artifact, FileSource, Handle, Owner, Setup, View, Wanted};

const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";
/// A debug file with no build id has to be read whole, for its checksum.
const LARGEST_CHECKSUMMED: usize = 2 << 30;
const MOST_LOOSE_FILES: usize = 4096;

pub struct Search {
    /// Each is read with its owner's rights, who decides what its links lead to.
    dirs: Vec<(PathBuf, View)>,
    /// Those of `--debug-dir`, where a file may have any name.
    given: Vec<(PathBuf, View)>,
    origin: Origin,
}

impl Search {
    pub fn new(setup: &Setup) -> Self {
        let own = std::env::var_os("HOME").map(PathBuf::from);
        let homes = own.into_iter().chain(Caller::find().and_then(|it| Some(it.account?.dir)));
        let given = || setup.debug_dirs.iter().map(PathBuf::from);
        // A debug package may have been unpacked there.
        let unpacked = given().map(|dir| dir.join(SYSTEM_DEBUG_DIR.trim_start_matches('/')));
        let dirs = (given().chain(unpacked).chain([SYSTEM_DEBUG_DIR.into()]))
            .chain(homes.map(|home| home.join(".debug")))
            .chain(setup.cache.iter().map(PathBuf::from));
        let dirs = dirs.filter_map(|dir| {
            let owner = Owner::of(&dir.metadata().ok()?);
            Some((dir, View { root: None, owner: Some(owner) }))
        });
        let dirs: Vec<_> = dirs.collect();
        let given = dirs.iter().filter(|(dir, _)| given().any(|it| it == *dir)).cloned().collect();
        Self { dirs, given, origin: setup.origin.clone() }
    }

    pub fn binary(&self, source: &FileSource) -> Result<Binary, Unnamed> {
        let path = Path::new(OsStr::from_bytes(
            source.path.as_bytes().strip_suffix(b" (deleted)").unwrap_or(source.path.as_bytes()),
        ));
        let shown = path.display();
        let elf = match (&source.build_id, &self.origin) {
            (Some(id), _) => self.by_build_id(id, path, &source.view).ok_or_else(|| {
                format!("{shown} with build id {} is not on this machine; put it in a --debug-dir, or unpack `perf archive` in ~/.debug", hex(id))
            })?,
            (None, Origin::Recording { .. } | Origin::Snapshot { .. }) => {
                return Err(format!("the recording has no build id for {shown}, so no file can be matched to it; link with -Wl,--build-id, and record with --buildid-all").into());
            }
            (None, Origin::Journal { began }) => held(source, path, Some(*began)).map_err(|error| format!("the journal lacks the names in {shown}, which cannot be read here: {error}; open the journal where it was made, with that file in place"))?,
            (None, Origin::Live) => held(source, path, source.first_seen).map_err(|error| format!("cannot read {shown}: {error}; keep the file in place, and profile it again"))?,
        };
        let mut binary = self.with_debug_file(elf, path, &source.view);
        if let Origin::Snapshot { kept, .. } = &self.origin {
            binary.kept =
                kept.iter().find(|(it, _)| Some(&it.id.0) == source.build_id.as_ref()).cloned();
        } else if !binary.elf.has(".text") {
            binary.lacks.extend(substitutes(source, &self.origin));
        }
        Ok(binary)
    }

    pub fn with_debug_file(&self, elf: Elf, path: &Path, view: &View) -> Binary {
        // With no process to ask, whoever owns the binary wrote the paths in it.
        let owner = view.owner.clone().or_else(|| Some(Owner::of(&elf.file().metadata().ok()?)));
        let view = View { root: view.root.clone(), owner };
        let debug =
            if elf::has_dwarf(&elf.parsed) { None } else { self.debug_file(&elf, path, &view) };
        let supplement = self.supplement(debug.as_ref().unwrap_or(&elf), path, &view);
        let described = debug.as_ref().unwrap_or(&elf);
        let lacking = match described.parsed.gnu_debugaltlink() {
            _ if !elf::has_dwarf(&described.parsed) => elf.build_id(),
            Ok(Some((_, id))) if supplement.is_none() => Some(id),
            _ => None,
        };
        let mut binary = Binary::new(path, elf, debug, supplement);
        binary.lacks.extend(lacking.map(|id| Wanted {
            id: BuildId(id.into()),
            artifact: Artifact::DebugFile,
            name: binary.name.clone(),
        }));
        binary
    }

    /// A binary or, failing that, its debug file, which has its symbols but not its code.
    pub fn by_build_id(&self, id: &[u8], path: &Path, view: &View) -> Option<Elf> {
        let mut inside = vec![path.strip_prefix("/").unwrap_or(path).to_owned()];
        inside.extend(path.file_name().map(PathBuf::from));
        inside.extend(cached(id, Artifact::Executable));
        inside.extend(build_id_paths(id, &["/elf", "/vdso", "", ".debug", "/debug"]));
        inside.extend(cached(id, Artifact::DebugFile));
        let files = view.open(path).into_iter().chain(self.in_dirs(&inside)).chain(self.loose());
        first(files, |candidate| candidate.has_build_id(id))
    }

    /// The files that exist at these paths within the debug directories.
    pub fn in_dirs<'a>(&'a self, paths: &'a [PathBuf]) -> impl Iterator<Item = File> + 'a {
        paths.iter().flat_map(|path| {
            self.dirs.iter().filter_map(move |(dir, view)| view.open(&dir.join(path)).ok())
        })
    }

    fn loose(&self) -> impl Iterator<Item = File> {
        self.given
            .iter()
            .flat_map(|(dir, view)| files_below(dir).filter_map(|path| view.open(&path).ok()))
    }

    fn debug_file(&self, elf: &Elf, path: &Path, view: &View) -> Option<Elf> {
        let link = elf.parsed.gnu_debuglink().ok().flatten();
        let (directory, name) = (path.parent()?, path.file_name()?);
        let linked = link.and_then(|(name, _)| Path::new(OsStr::from_bytes(name)).file_name());
        let suffixed = Path::new(name).with_added_extension("debug");
        let names: Vec<&Path> =
            linked.map(Path::new).into_iter().chain([&*suffixed, Path::new(name)]).collect();

        let mut inside = elf
            .build_id()
            .map_or_else(Vec::new, |id| build_id_paths(id, &[".debug", "/debug", "/elf"]));
        inside.extend(elf.build_id().into_iter().flat_map(|id| cached(id, Artifact::DebugFile)));
        let mirror = directory.strip_prefix("/").unwrap_or(directory);
        inside.extend(names.iter().flat_map(|name| [mirror.join(name), name.into()]));
        let beside = names
            .iter()
            .flat_map(|name| [directory.join(name), directory.join(".debug").join(name)]);
        let in_root =
            beside.chain(inside.iter().map(|path| Path::new(SYSTEM_DEBUG_DIR).join(path)));

        first(
            self.in_dirs(&inside)
                .chain(in_root.filter_map(|path| view.open(&path).ok()))
                .chain(self.loose()),
            |candidate| {
                let useful = |parsed| {
                    elf::has_dwarf(&parsed) || (elf::has(&parsed, ".symtab") && !elf.has(".symtab"))
                };
                candidate.parse().is_ok_and(useful)
                    && match (elf.build_id(), link) {
                        (Some(id), _) => candidate.has_build_id(id),
                        (None, Some((_, sum))) => {
                            candidate.bytes().len() <= LARGEST_CHECKSUMMED
                                && crc32fast::hash(candidate.bytes()) == sum
                        }
                        (None, None) => false,
                    }
            },
        )
    }

    /// The file that dwz moved the debug information common to a package into.
    fn supplement(&self, debug: &Elf, path: &Path, view: &View) -> Option<Elf> {
        let (name, id) = debug.parsed.gnu_debugaltlink().ok()??;
        let name = Path::new(OsStr::from_bytes(name));
        let mut inside = build_id_paths(id, &[".debug"]);
        inside.extend(cached(id, Artifact::DebugFile));
        inside.push(name.iter().skip_while(|part| *part != ".dwz").collect());
        inside.extend(name.file_name().map(PathBuf::from));
        let in_root = inside
            .iter()
            .map(|path| Path::new(SYSTEM_DEBUG_DIR).join(path))
            .chain([path.parent()?.join(name)]);
        first(
            self.in_dirs(&inside)
                .chain(in_root.filter_map(|path| view.open(&path).ok()))
                .chain(self.loose()),
            |candidate| candidate.has_build_id(id),
        )
    }
}

/// Nearest first, so that a large subdirectory hides nothing above it. No link is descended into.
fn files_below(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let (mut waiting, mut files, mut room) =
        (VecDeque::from([dir.to_owned()]), Vec::new(), MOST_LOOSE_FILES);
    while let Some(dir) = waiting.pop_front().filter(|_| room > 0) {
        for entry in dir.read_dir().into_iter().flatten().flatten().take(room) {
            room -= 1;
            match entry.file_type().is_ok_and(|it| it.is_dir()) {
                true => waiting.push_back(entry.path()),
                false => files.push(entry.path()),
            }
        }
    }
    files.into_iter()
}

fn first(files: impl Iterator<Item = File>, wanted: impl Fn(&Candidate) -> bool) -> Option<Elf> {
    files.filter_map(|file| Candidate::new(file).ok()).find(wanted)?.keep().ok()
}

/// The file that a process mapped, unless it has been written to since it was `seen`.
fn held(source: &FileSource, path: &Path, seen: Option<SystemTime>) -> io::Result<Elf> {
    let file = match &source.handle {
        Some(Handle::Mapped(handle)) => rights::open(handle.as_ref()),
        Some(Handle::AtPath(handle)) => {
            rights::open(handle.as_ref()).and_then(|file| same_inode(file, source))
        }
        None => Err(io::ErrorKind::NotFound.into()),
    };
    let file = file.or_else(|_| same_inode(source.view.open(path)?, source))?;
    let metadata = file.metadata()?;
    // Deleting a file changes only its ctime, and an mtime can be set to anything.
    let changed = SystemTime::UNIX_EPOCH
        .checked_add(Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32));
    let written = metadata.modified().ok().filter(|&at| at <= SystemTime::now()).min(changed);
    if seen.is_some() && written > seen {
        return Err(io::Error::other("it was overwritten after the run began"));
    }
    Candidate::new(file)?.keep()
}

fn same_inode(file: File, source: &FileSource) -> io::Result<File> {
    // overlayfs may put the layer's number in the high bits.
    let same = file.metadata()?.ino() as u32 == source.inode as u32;
    if same { Ok(file) } else { Err(io::Error::other("another file has replaced it")) }
}

/// The files that would stand in for a binary that is known only by its build id. A snapshot has
/// what it needs of the code.
pub fn substitutes(source: &FileSource, origin: &Origin) -> Option<Wanted> {
    let artifact = match origin {
        Origin::Snapshot { .. } => Artifact::DebugFile,
        _ => Artifact::Executable,
    };
    let id = true_ids(source.build_id.as_ref()?).last()?;
    Some(Wanted { id: BuildId(id.into()), artifact, name: source.name() })
}

/// Where debug packages and perf's cache keep a build.
pub fn build_id_paths(id: &[u8], endings: &[&str]) -> Vec<PathBuf> {
    let ids = true_ids(id).filter_map(<[u8]>::split_first);
    ids.flat_map(|(first, rest)| {
        endings
            .iter()
            .map(move |ending| format!(".build-id/{first:02x}/{}{ending}", hex(rest)).into())
    })
    .collect()
}

/// Where debuginfod's clients keep it.
fn cached(id: &[u8], artifact: Artifact) -> impl Iterator<Item = PathBuf> {
    true_ids(id).map(move |id| Path::new(&hex(id)).join(artifact.name()))
}

/// An id as it is, and then without what may be perf's padding.
fn true_ids(id: &[u8]) -> impl Iterator<Item = &[u8]> {
    let unpadded = [16, 8].into_iter().filter_map(|length| id.split_at_checked(length));
    let is_padding = |bytes: &[u8]| !bytes.is_empty() && bytes.iter().all(|&byte| byte == 0);
    [id].into_iter().chain(unpadded.filter(move |(_, rest)| is_padding(rest)).map(|(id, _)| id))
}
