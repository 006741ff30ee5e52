//! The records of processes and their mappings.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use perf_event_open_sys::bindings as perf;
use rustc_hash::{FxHashMap, FxHashSet};

use super::records::Record;
use crate::model::{
    Address, BuildId, Event, EventKind, FileId, MappedFile, Mapping, Memory, Pid, Tid, Time,
};
use crate::names::KernelAnchor;

pub const KERNEL: &[u8] = b"[kernel.kallsyms]";

#[derive(Default)]
pub struct Sideband {
    events: Vec<Event>,
    files: FxHashSet<Arc<MappedFile>>,
    /// The kernel's image and modules.
    pub kernel: Vec<Range<Address>>,
    pub kernel_anchor: Option<KernelAnchor>,
    pub kernel_build_id: Option<BuildId>,
}

impl Sideband {
    pub fn len(&self) -> usize {
        self.events.len() + self.kernel.len()
    }

    /// `None` if the record is too short.
    pub fn add(&mut self, record: Record, time: Time) -> Option<()> {
        let Record { kind, misc, mut body } = record;
        let has = |flag: u32| u32::from(misc) & flag != 0;
        let (pid, tid, kind) = match kind {
            perf::PERF_RECORD_MMAP | perf::PERF_RECORD_MMAP2 => {
                return self.add_mapping(record, time);
            }
            perf::PERF_RECORD_COMM => {
                let (pid, tid, name) = (body.u32()?, body.u32()?, body.rest_as_text().into());
                match has(perf::PERF_RECORD_MISC_COMM_EXEC) {
                    true => (pid, tid, EventKind::Exec { name }),
                    false => (pid, tid, EventKind::Rename { name }),
                }
            }
            // perf makes these up for what was running already, which has mappings of its own.
            perf::PERF_RECORD_FORK if has(perf::PERF_RECORD_MISC_FORK_EXEC) => return Some(()),
            perf::PERF_RECORD_FORK => {
                let (pid, parent, tid) = (body.u32()?, Pid(body.u32()?), body.u32()?);
                (pid, tid, EventKind::Fork { parent, parent_thread: Tid(body.u32()?) })
            }
            _ => return Some(()),
        };
        self.events.push(Event { time, pid: Pid(pid), tid: Tid(tid), kind });
        Some(())
    }

    fn add_mapping(&mut self, Record { kind, misc, mut body }: Record, time: Time) -> Option<()> {
        let (pid, tid) = (Pid(body.u32()?), Tid(body.u32()?));
        let (start, length, offset) = (Address(body.u64()?), body.u64()?, body.u64()?);
        let end = Address(start.0.saturating_add(length));
        let (mut id, mut build_id) = (FileId::default(), None);
        let mut executable = u32::from(misc) & perf::PERF_RECORD_MISC_MMAP_DATA == 0;
        let mut shared = false;
        if kind == perf::PERF_RECORD_MMAP2 {
            let mut identity = body.words(3)?;
            if u32::from(misc) & perf::PERF_RECORD_MISC_MMAP_BUILD_ID != 0 {
                let size = *identity.bytes(4)?.first()?;
                build_id = Some(BuildId(identity.bytes(size.into())?.into()));
            } else {
                id = FileId {
                    major: identity.u32()?,
                    minor: identity.u32()?,
                    inode: identity.u64()?,
                };
            }
            executable = body.u32()? & libc::PROT_EXEC as u32 != 0;
            shared = body.u32()? & libc::MAP_SHARED as u32 != 0;
        }
        let name = body.rest_as_text();
        if u32::from(misc) & perf::PERF_RECORD_MISC_CPUMODE_MASK == perf::PERF_RECORD_MISC_KERNEL {
            if let Some(symbol) = name.strip_prefix(KERNEL) {
                let symbol = String::from_utf8_lossy(symbol).into();
                self.kernel_anchor = Some(KernelAnchor { symbol, address: Address(offset) });
                self.kernel_build_id = build_id;
            }
            self.kernel.push(start..end);
            return Some(());
        }
        let mut memory = Memory::named(OsStr::from_bytes(name).into(), id, build_id);
        if let Memory::File(file) = &mut memory {
            match self.files.get(file) {
                Some(known) => *file = Arc::clone(known),
                None => drop(self.files.insert(Arc::clone(file))),
            }
        }
        let mapping = Mapping { start, end, offset, shared, executable, memory };
        self.events.push(Event { time, pid, tid, kind: EventKind::Map(Arc::new(mapping)) });
        Some(())
    }

    /// In time order, and with the build ids that perf lists only at the end.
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
