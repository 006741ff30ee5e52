//! Holds descriptors that keep a target's files and root directory within reach.
//!
//! This runs on the capture thread, so it asks only /proc and the kernel's path cache: a file
//! system that the target's owner serves could keep any other call waiting.

use std::collections::HashMap;
use std::ffi::OsString;
use std::hash::Hash;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant, SystemTime};

use c2c_model::{MappedFile, Mapping, Pid};
use c2c_names_wire::{Credentials, FileSource, FsView, Handle, JitSource, RuntimeSource};
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::Mode;
use nix::time::{ClockId, clock_gettime};

const MAX_FILES: u64 = 2048;
const PATH_ONLY: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);
/// A pid may have been reused after this long.
const RECHECK: Duration = Duration::from_secs(1);

/// The descriptors that a request refers to. They stay open for as long as this is kept.
pub type Descriptors = Vec<Arc<OwnedFd>>;

/// Open descriptors of the targets' binaries, root directories and /proc directories. With them,
/// names can be read after a process has ended or its file has been deleted.
pub struct OpenFiles {
    files: FdTable<Arc<MappedFile>, FileSource>,
    compilers: FdTable<Pid, JitSource>,
    jvms: FdTable<Pid, RuntimeSource>,
    /// The root directories, by mount namespace and path, so that a container's files share one
    /// descriptor.
    roots: HashMap<(PathBuf, PathBuf), Weak<OwnedFd>>,
}

impl Default for OpenFiles {
    fn default() -> Self {
        // At two descriptors a file, this leaves most of them to perf events.
        let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft);
        Self::with_capacity((limit / 8).min(MAX_FILES) as usize)
    }
}

impl OpenFiles {
    fn with_capacity(files: usize) -> Self {
        let (compilers, jvms) = (FdTable::new(files / 4), FdTable::new(files / 8));
        Self { files: FdTable::new(files), compilers, jvms, roots: HashMap::new() }
    }

    pub fn hold(&mut self, pid: Pid, mapping: &Mapping) {
        let process = PathBuf::from(format!("/proc/{pid}"));
        match mapping.file() {
            Some(file) if file.path.is_absolute() => {
                self.hold_file(&process, mapping, file);
                if file.is_jvm() {
                    self.hold_jvm(pid, &process, mapping, file);
                }
            }
            Some(_) => {}
            None => _ = self.hold_compiler(pid, &process),
        }
    }

    /// Closes every descriptor but those of the files that names were read from. An open file
    /// prevents an unmount, and keeps its space on the disk.
    pub fn keep_only_read_files(&mut self) {
        self.files.entries.retain(|_, entry| entry.asked.is_some());
        self.compilers.entries.clear();
        self.jvms.entries.clear();
    }

    pub fn file(&mut self, file: &Arc<MappedFile>, descriptors: &mut Descriptors) -> FileSource {
        self.files.get(file, descriptors).unwrap_or_else(|| by_path(file))
    }

    pub fn compiler(&mut self, pid: Pid, descriptors: &mut Descriptors) -> Option<JitSource> {
        let runtime = self.jvm(pid, descriptors);
        Some(JitSource { runtime, ..self.compilers.get(&pid, descriptors)? })
    }

    pub fn jvm(&mut self, pid: Pid, descriptors: &mut Descriptors) -> Option<RuntimeSource> {
        self.jvms.get(&pid, descriptors)
    }

    fn hold_jvm(&mut self, pid: Pid, process: &Path, mapping: &Mapping, file: &Arc<MappedFile>) {
        let Ok(directory) = open(process, PATH_ONLY, Mode::empty()) else { return };
        let (process, mut descriptors) = (address(&directory), vec![Arc::new(directory)]);
        let (library, start) = (self.file(file, &mut descriptors), mapping.start);
        let source = RuntimeSource { process, library, start, offset: mapping.offset };
        self.jvms.insert(pid, source, descriptors);
    }

    fn hold_file(&mut self, process: &Path, mapping: &Mapping, file: &Arc<MappedFile>) {
        if self.files.entries.get(file).is_some_and(|entry| entry.source.handle.is_some()) {
            return;
        }
        let root = self.root(process).or_else(|| self.root(Path::new("/proc/self")));
        let owner = status(process).map(|status| owner(&status));
        let view = FsView { root: root.as_deref().map(address), owner };
        let mapped = open_mapped(process, mapping, &file.path);
        let handle = if mapped.is_some() { Handle::Mapped } else { Handle::AtPath };
        let descriptor = mapped.or_else(|| open_cached(root.as_deref()?, &file.path));
        let handle = descriptor.as_ref().map(address).map(handle);
        let source =
            FileSource { handle, view, first_seen: Some(SystemTime::now()), ..by_path(file) };
        let descriptors = descriptor.map(Arc::new).into_iter().chain(root).collect();
        self.files.insert(Arc::clone(file), source, descriptors);
    }

    fn hold_compiler(&mut self, pid: Pid, process: &Path) -> Option<()> {
        if self.compilers.entries.get(&pid).is_some_and(|entry| entry.made.elapsed() < RECHECK) {
            return None;
        }
        let root = self.root(process)?;
        let status = status(process)?;
        let own_pid = status.nstgid.as_ref().and_then(|ids| ids.last().copied());
        let source = JitSource {
            view: FsView { root: Some(address(&root)), owner: Some(owner(&status)) },
            own_pid: own_pid.map_or(pid, |id| Pid(id.cast_unsigned())),
            started: started(process)?,
            runtime: None,
        };
        self.compilers.insert(pid, source, vec![root]);
        Some(())
    }

    fn root(&mut self, process: &Path) -> Option<Arc<OwnedFd>> {
        let link = |name| std::fs::read_link(process.join(name)).ok();
        let key = (link("ns/mnt")?, link("root")?);
        self.roots.get(&key).and_then(Weak::upgrade).or_else(|| {
            let root = Arc::new(open(&process.join("root"), PATH_ONLY, Mode::empty()).ok()?);
            self.roots.retain(|_, root| root.strong_count() > 0);
            self.roots.insert(key, Arc::downgrade(&root));
            Some(root)
        })
    }
}

fn by_path(file: &MappedFile) -> FileSource {
    FileSource {
        path: file.path.clone().into(),
        inode: file.id.inode,
        build_id: file.build_id.clone().map(|id| id.0),
        ..FileSource::default()
    }
}

fn open_mapped(process: &Path, mapping: &Mapping, path: &Path) -> Option<OwnedFd> {
    let link = process.join(format!("map_files/{:x}-{:x}", mapping.start.0, mapping.end.0));
    let descriptor = open(&link, PATH_ONLY, Mode::empty()).ok()?;
    // By now, another file may be mapped at the same addresses.
    let found = std::fs::read_link(address(&descriptor)).ok()?;
    let name = |path: &Path| Some(path.file_name()?.to_string_lossy().replace(" (deleted)", ""));
    (name(&found) == name(path)).then_some(descriptor)
}

fn open_cached(root: &OwnedFd, path: &Path) -> Option<OwnedFd> {
    let resolve = ResolveFlag::RESOLVE_IN_ROOT
        | ResolveFlag::RESOLVE_NO_SYMLINKS
        | ResolveFlag::from_bits_retain(libc::RESOLVE_CACHED);
    openat2(root, path, OpenHow::new().flags(PATH_ONLY).resolve(resolve)).ok()
}

/// Returns the path at which the child finds one of our descriptors.
fn address(descriptor: &OwnedFd) -> OsString {
    // In a pid namespace, /proc may know us by another number than our own.
    static US: LazyLock<PathBuf> = LazyLock::new(|| {
        Path::new("/proc").join(std::fs::read_link("/proc/self").unwrap_or_default())
    });
    US.join(format!("fd/{}", descriptor.as_raw_fd())).into()
}

fn status(process: &Path) -> Option<procfs::process::Status> {
    // A thread's name need not be UTF-8.
    let bytes = std::fs::read(process.join("status")).ok()?;
    procfs::FromRead::from_read(String::from_utf8_lossy(&bytes).as_bytes()).ok()
}

fn owner(status: &procfs::process::Status) -> Credentials {
    Credentials { uid: status.fuid, gid: status.fgid, groups: status.groups.clone() }
}

fn started(process: &Path) -> Option<SystemTime> {
    let stat: procfs::process::Stat = procfs::FromRead::from_file(process.join("stat")).ok()?;
    let since_boot = Duration::from_millis(stat.starttime * 1000 / procfs::ticks_per_second());
    let uptime = Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?);
    SystemTime::now().checked_sub(uptime.saturating_sub(since_boot))
}

/// A bounded map of descriptors. When it is full, it drops the oldest entry that no name was asked
/// of, or else the entry that was asked about least recently.
struct FdTable<K, S> {
    entries: HashMap<K, FdEntry<S>>,
    capacity: usize,
}

struct FdEntry<S> {
    source: S,
    descriptors: Descriptors,
    made: Instant,
    asked: Option<Instant>,
}

impl<K: Clone + Eq + Hash, S: Clone> FdTable<K, S> {
    fn new(capacity: usize) -> Self {
        Self { entries: HashMap::new(), capacity }
    }

    fn insert(&mut self, key: K, source: S, descriptors: Descriptors) {
        let asked = self.entries.remove(&key).and_then(|entry| entry.asked);
        if self.entries.len() >= self.capacity {
            let oldest = self.entries.iter().min_by_key(|(_, entry)| (entry.asked, entry.made));
            if let Some(key) = oldest.map(|(key, _)| key.clone()) {
                self.entries.remove(&key);
            }
        }
        self.entries.insert(key, FdEntry { source, descriptors, made: Instant::now(), asked });
    }

    fn get(&mut self, key: &K, descriptors: &mut Descriptors) -> Option<S> {
        let entry = self.entries.get_mut(key)?;
        entry.asked = Some(Instant::now());
        descriptors.extend(entry.descriptors.iter().cloned());
        Some(entry.source.clone())
    }
}

#[cfg(test)]
mod tests {
    use c2c_model::{Address, FileId, Memory};

    use super::*;

    #[test]
    fn endless_files_take_bounded_room_and_one_in_use_stays() {
        let directory = tempfile::tempdir().unwrap();
        let mut open_files = OpenFiles::with_capacity(8);
        let mut first = None;
        for inode in 0..100 {
            let path = directory.path().join(inode.to_string());
            std::fs::write(&path, "").unwrap();
            let memory = Memory::named(path, FileId { inode, ..FileId::default() }, None);
            let (start, end) = (Address(0), Address(1));
            let mapping =
                Mapping { start, end, offset: 0, shared: false, executable: true, memory };
            // There is no such process, so the file is found by its path.
            open_files.hold(Pid(u32::MAX), &mapping);
            let first = first.get_or_insert_with(|| Arc::clone(mapping.file().unwrap()));
            assert!(open_files.file(first, &mut Descriptors::new()).handle.is_some());
        }
        let open = || {
            let entries = std::fs::read_dir("/proc/self/fd").unwrap();
            let paths = entries.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
            paths.filter(|path| path.starts_with(directory.path())).count()
        };
        assert_eq!(open(), 8);
        open_files.keep_only_read_files();
        assert_eq!(open(), 1);
    }
}
