//! The set of processes that the BPF programs count. The kernel adds children and removes the dead.

use anyhow::{Context, Result};
use aya::maps::{HashMap, MapData};
use rustc_hash::FxHashSet;

use super::bpf::Bpf;
use super::existing;
use crate::model::Pid;

pub struct Targets(HashMap<MapData, u32, u8>);

impl Targets {
    pub fn new(bpf: &mut Bpf) -> Result<Self> {
        Ok(Self(bpf.map("TARGETS")?.try_into()?))
    }

    /// Adds the processes and their present descendants. Each is added before its children are
    /// looked for, so a child born meanwhile is found either here or by the kernel.
    pub fn add_trees(&mut self, roots: &[Pid]) -> Result<()> {
        let mut added = FxHashSet::from_iter([Pid(std::process::id())]);
        let mut found = roots.to_vec();
        while !found.is_empty() {
            for pid in found {
                self.0
                    .insert(pid.0, 0, 0)
                    .context("too many processes to follow; use -a or --cgroup")?;
                if !existing::status(pid.0).is_some_and(|status| status.running) {
                    self.remove(pid);
                }
                added.insert(pid);
            }
            let is_new_child = |it: &existing::Status| {
                it.parent.0 != std::process::id()
                    && added.contains(&it.parent)
                    && !added.contains(&it.pid)
            };
            found = existing::ids("/proc")
                .filter_map(existing::status)
                .filter(is_new_child)
                .map(|it| it.pid)
                .collect();
        }
        Ok(())
    }

    /// Whatever `spawn` starts is a target from its first instruction.
    pub fn adopt<T>(&mut self, spawn: impl FnOnce() -> Result<T>) -> Result<T> {
        self.0.insert(std::process::id(), 0, 0)?;
        let child = spawn();
        self.remove(Pid(std::process::id()));
        child
    }

    fn remove(&mut self, pid: Pid) {
        // The kernel may have been first.
        let _ = self.0.remove(&pid.0);
    }

    pub fn running(&self) -> impl Iterator<Item = Pid> {
        self.0.keys().map_while(Result::ok).map(Pid)
    }
}
