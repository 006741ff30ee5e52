//! Collects a recording's records of processes and their mappings, which perf calls sideband.

use std::collections::HashMap;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use c2c_model::{
    Address, BuildId, Event, EventKind, KernelAnchor, MappedFile, Mapping, Memory, Time,
};
use c2c_perf_record::PerfRecord;
use perf_event_open_sys::bindings as perf;
use rustc_hash::{FxHashMap, FxHashSet};

pub const KERNEL: &[u8] = b"[kernel.kallsyms]";

/// The process events of a recording, and where its kernel was mapped.
#[derive(Default)]
pub struct SidebandEvents {
    events: Vec<Event>,
    files: FxHashSet<Arc<MappedFile>>,
    /// The address ranges of the kernel's image and modules.
    pub kernel: Vec<Range<Address>>,
    pub kernel_anchor: Option<KernelAnchor>,
    pub kernel_build_id: Option<BuildId>,
}

impl SidebandEvents {
    pub fn len(&self) -> usize {
        self.events.len() + self.kernel.len()
    }

    /// Adds a record if it is of a kind that we need. Returns `None` if it is too short.
    pub fn add(&mut self, record: PerfRecord, time: Time) -> Option<()> {
        match record.kind {
            perf::PERF_RECORD_MMAP | perf::PERF_RECORD_MMAP2 | perf::PERF_RECORD_COMM => {}
            // perf makes up forks with this flag for processes that were running already. Those
            // have mapping records of their own.
            perf::PERF_RECORD_FORK if !record.has(perf::PERF_RECORD_MISC_FORK_EXEC) => {}
            _ => return Some(()),
        }
        let mut event = record.event(time)?;
        if let EventKind::Map(mapping) = &mut event.kind {
            let mode = u32::from(record.misc) & perf::PERF_RECORD_MISC_CPUMODE_MASK;
            if mode == perf::PERF_RECORD_MISC_KERNEL {
                self.add_to_kernel(mapping);
                return Some(());
            }
            if let Memory::File(file) = &mut Arc::make_mut(mapping).memory {
                match self.files.get(file) {
                    Some(known) => *file = Arc::clone(known),
                    None => drop(self.files.insert(Arc::clone(file))),
                }
            }
        }
        self.events.push(event);
        Some(())
    }

    fn add_to_kernel(&mut self, mapping: &Mapping) {
        if let Some(file) = mapping.file()
            && let Some(symbol) = file.path.as_os_str().as_bytes().strip_prefix(KERNEL)
        {
            let symbol = String::from_utf8_lossy(symbol).into();
            self.kernel_anchor = Some(KernelAnchor { symbol, address: Address(mapping.offset) });
            self.kernel_build_id = file.build_id.clone();
        }
        self.kernel.push(mapping.start..mapping.end);
    }

    /// Returns the events in time order, with the build ids that perf lists only at the end.
    pub fn take_events(&mut self, build_ids: &HashMap<Vec<u8>, BuildId>) -> Vec<Event> {
        let identify = |file: Arc<MappedFile>| {
            let listed = build_ids.get(file.path.as_os_str().as_bytes());
            let build_id = Some(listed.filter(|_| file.build_id.is_none())?.clone());
            Some((Arc::clone(&file), Arc::new(MappedFile { build_id, ..(*file).clone() })))
        };
        let identified: FxHashMap<_, _> = self.files.drain().filter_map(identify).collect();
        let mut events = std::mem::take(&mut self.events);
        for event in &mut events {
            if let EventKind::Map(mapping) = &mut event.kind
                && let Some(file) = mapping.file().and_then(|file| identified.get(file))
            {
                Arc::make_mut(mapping).memory = Memory::File(Arc::clone(file));
            }
        }
        events.sort_by_key(|event| event.time);
        events
    }
}
