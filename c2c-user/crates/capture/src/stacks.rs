//! Call stacks, by the key that rows and hits carry.

use anyhow::Result;
use c2c_ebpf::layout::Frames;
use c2c_model::{Address, Stack};
use perf_event_open_sys::bindings::PERF_CONTEXT_MAX;
use rustc_hash::FxHashMap;

use super::batched::BatchedMap;
use super::bpf::Bpf;

pub struct Stacks {
    map: BatchedMap<u64, Frames>,
    /// A stack can be fetched one drain before its row, so two drains' worth are kept.
    newer: FxHashMap<u64, Stack>,
    older: FxHashMap<u64, Stack>,
}

impl Stacks {
    pub fn new(bpf: &mut Bpf) -> Result<Self> {
        Ok(Self {
            map: bpf.batched("STACKS")?,
            newer: FxHashMap::default(),
            older: FxHashMap::default(),
        })
    }

    pub fn fetch(&mut self) -> Result<()> {
        Ok(self.map.drain(|key, frames| {
            // A precise event's chain has markers between its kernel and user parts.
            let is_frame = |word: &u64| (1..PERF_CONTEXT_MAX).contains(word);
            let frames = frames.kernel.into_iter().chain(frames.user).filter(is_frame);
            self.newer.insert(key, frames.map(Address).collect());
        })?)
    }

    pub fn age(&mut self) {
        self.older = std::mem::take(&mut self.newer);
    }

    pub fn get(&self, key: u64) -> Option<Stack> {
        self.newer.get(&key).or_else(|| self.older.get(&key)).cloned()
    }
}
