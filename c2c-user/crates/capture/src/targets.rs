//! The set of processes that the BPF programs count. The kernel adds children and removes the dead.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use aya::maps::{CgroupArray, HashMap, IterableMap, Map, MapData};
use c2c_ebpf::layout::Membership;
use c2c_model::Pid;
use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, fstatfs};
use rustc_hash::FxHashSet;

use super::bpf::Bpf;
use super::machine::files::numbered;
use super::proc;

/// A handle on the BPF map of the target's process ids.
pub struct Targets {
    pids: HashMap<MapData, u32, u8>,
    /// A process that still ran at the last check. Finding another means a walk over the whole map.
    last_seen: Option<u32>,
}

impl Targets {
    pub(crate) fn new(bpf: &mut Bpf) -> Result<Self> {
        Ok(Self { pids: bpf.map("TARGETS")?.try_into()?, last_seen: None })
    }

    pub(crate) fn duplicate(&self) -> Result<Self> {
        let map = MapData::from_fd(self.pids.map().fd().as_fd().try_clone_to_owned()?)?;
        Ok(Self { pids: Map::HashMap(map).try_into()?, last_seen: None })
    }

    pub(crate) fn has(&self, pid: Pid) -> bool {
        self.pids.get(&pid.0, 0).is_ok()
    }

    /// Adds the processes and their present descendants. Each is added before its children are
    /// looked for, so a child born meanwhile is found either here or by the kernel.
    pub(crate) fn add_trees(&mut self, roots: &[Pid]) -> Result<()> {
        let mut added = FxHashSet::from_iter([Pid(std::process::id())]);
        let (mut found, mut membership) = (roots.to_vec(), Membership::Attached);
        while !found.is_empty() {
            for pid in found {
                let inserted = self.pids.insert(pid.0, membership as u8, 0);
                inserted.context("too many processes to follow; use -a or --cgroup")?;
                if !proc::status(pid.0).is_some_and(|status| status.running) {
                    self.remove(pid);
                }
                added.insert(pid);
            }
            membership = Membership::Descendant;
            let is_new_child = |it: &proc::ProcStatus| {
                it.parent.0 != std::process::id()
                    && added.contains(&it.parent)
                    && !added.contains(&it.pid)
            };
            let all = numbered("/proc".into(), "").filter_map(proc::status);
            found = all.filter(is_new_child).map(|it| it.pid).collect();
        }
        Ok(())
    }

    /// Calls `spawn` with this process in the map, so that its child is a target from the start.
    pub(crate) fn adopt<T>(&mut self, spawn: impl FnOnce() -> Result<T>) -> Result<T> {
        self.pids.insert(std::process::id(), Membership::Descendant as u8, 0)?;
        let child = spawn();
        self.remove(Pid(std::process::id()));
        child
    }

    fn remove(&mut self, pid: Pid) {
        // The kernel may have been first.
        let _ = self.pids.remove(&pid.0);
    }

    /// Returns whether no process is left in the map.
    pub fn have_ended(&mut self) -> bool {
        let still_running = self.last_seen.filter(|pid| self.has(Pid(*pid)));
        self.last_seen = still_running.or_else(|| self.pids.keys().next()?.ok());
        self.last_seen.is_none()
    }

    pub fn running(&self) -> impl Iterator<Item = Pid> {
        self.pids.keys().map_while(Result::ok).map(Pid)
    }
}

/// Makes a cgroup the target, and returns its directory.
pub fn select_cgroup(bpf: &mut Bpf, path: &Path) -> Result<PathBuf> {
    const HOW: &str =
        "Give a directory under /sys/fs/cgroup, as /proc/PID/cgroup shows after `0::`";
    let relative = path.strip_prefix("/").unwrap_or(path);
    let mounts =
        ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(|mount| Path::new(mount).join(relative));
    let is_cgroup =
        |file: &File| fstatfs(file).is_ok_and(|fs| fs.filesystem_type() == CGROUP2_SUPER_MAGIC);
    let candidates = [path.to_owned()].into_iter().chain(mounts).filter(|path| path.is_dir());
    let mut opened = candidates.filter_map(|path| Some((File::open(&path).ok()?, path)));
    let (directory, found) = opened
        .find(|(file, _)| is_cgroup(file))
        .with_context(|| format!("{} is not a cgroup (version 2). {HOW}.", path.display()))?;
    let map = bpf.ebpf.map_mut("CGROUP").context("the BPF object has no map CGROUP")?;
    CgroupArray::try_from(map)?.set(0, directory, 0)?;
    Ok(found.canonicalize()?)
}
