//! Keeps call stacks under the keys that rows and hits carry. Some were walked by the kernel, with
//! frame pointers, and others were copied and are unwound here.

use std::hash::Hash;

use anyhow::Result;
use c2c_ebpf::layout::{CallChain, RowKey};
use c2c_model::{Address, Inspector, LineSize, ObjectCopy, Pid, Processes, Stack, StackCopy};
use perf_event_open_sys::bindings::PERF_CONTEXT_MAX;
use rustc_hash::FxHashMap;

use super::batched::BatchedMap;
use super::bpf::Bpf;
use super::copies::{CopyId, CopyRing};

/// The call stacks of recent samples, and the means to fetch and unwind more.
pub struct StackStore {
    pub copies: CopyRing,
    pub inspector: Box<dyn Inspector>,
    map: BatchedMap<u64, CallChain>,
    walked: StackCache<u64>,
    unwound: StackCache<CopyId>,
}

impl StackStore {
    pub fn new(bpf: &mut Bpf, inspector: Box<dyn Inspector>) -> Result<Self> {
        Ok(Self {
            copies: CopyRing::new(bpf)?,
            inspector,
            map: BatchedMap::new(bpf, "STACKS")?,
            walked: StackCache::default(),
            unwound: StackCache::default(),
        })
    }

    /// Moves the stacks that the kernel has walked out of their map.
    pub fn fetch_walked(&mut self) -> Result<()> {
        Ok(self.map.drain(|key, frames| {
            // A precise event's chain has markers between its kernel and user parts.
            let is_frame = |word: &u64| (1..PERF_CONTEXT_MAX).contains(word);
            let frames = frames.kernel.into_iter().chain(frames.user).filter(is_frame);
            self.walked.newer.insert(key, frames.map(Address).collect());
        })?)
    }

    /// Unwinds the stack copies that have come, and keeps only their return addresses.
    pub fn unwind(&mut self, known: &Processes) {
        self.copies.fetch();
        let (ids, copies): (Vec<_>, Vec<_>) = self.copies.stacks.drain().unzip();
        self.unwound.newer.extend(ids.into_iter().zip(self.inspector.unwind(known, &copies)));
    }

    /// Starts the naming of the Java objects that were lately sampled in a line.
    pub fn identify_objects(&mut self, line: Address, size: LineSize) {
        for (pid, copies) in self.copies.take_objects(line, size) {
            self.inspector.identify(pid, copies);
        }
    }

    /// Drops the stacks that came before the last drain.
    pub fn age(&mut self) {
        self.walked.age();
        self.unwound.age();
    }

    pub fn walked(&self, key: &RowKey) -> Option<Stack> {
        self.walked.get(&key.stack)
    }

    /// Returns the unwound stack or the return addresses in the key, whichever is longer.
    pub fn returns(&self, key: &RowKey) -> Option<Stack> {
        let own = || key.returns.into_iter().take_while(|address| *address != 0);
        let unwound = CopyId::of(key).and_then(|id| self.unwound.get(&id));
        unwound.filter(|stack| stack.len() > own().count() + 1).or_else(|| {
            own().next().map(|_| [key.ip].into_iter().chain(own()).map(Address).collect())
        })
    }
}

/// An [`Inspector`] that finds no callers and names no objects.
pub struct NoInspector;

impl Inspector for NoInspector {
    fn unwind(&mut self, _: &Processes, _: &[StackCopy]) -> Vec<Stack> {
        Vec::new()
    }

    fn identify(&mut self, _: Pid, _: Vec<ObjectCopy>) {}
}

/// The stacks of the last two drains. A stack can come one drain before its row.
#[derive(Default)]
struct StackCache<K> {
    newer: FxHashMap<K, Stack>,
    older: FxHashMap<K, Stack>,
}

impl<K: Eq + Hash> StackCache<K> {
    fn age(&mut self) {
        self.older = std::mem::take(&mut self.newer);
    }

    fn get(&self, key: &K) -> Option<Stack> {
        self.newer.get(key).or_else(|| self.older.get(key)).cloned()
    }
}
