//! Parses the records of Linux's perf events. They have the same format in the kernel's ring
//! buffers and in a `perf.data` file, so live capture and recordings share this code.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod fields;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use c2c_model::{Address, BuildId, Event, EventKind, FileId, Mapping, Memory, Pid, Tid, Time};
pub use fields::Fields;
use perf_event_open_sys::bindings as perf;

/// One perf record: its `PERF_RECORD_*` kind, its `PERF_RECORD_MISC_*` flags, and its unparsed
/// body.
#[derive(Clone, Copy)]
pub struct PerfRecord<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: Fields<'a>,
}

impl<'a> PerfRecord<'a> {
    /// Returns the records at the start of `bytes`, as far as they are whole.
    pub fn all(bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        let mut rest = Fields(bytes);
        std::iter::from_fn(move || {
            let (kind, misc, size) = (rest.u32()?, rest.u16()?, rest.u16()?);
            Some(Self { kind, misc, body: Fields(rest.bytes(size.checked_sub(8)?.into())?) })
        })
    }

    pub fn has(self, flag: u32) -> bool {
        u32::from(self.misc) & flag != 0
    }

    /// Returns how many records a full ring has dropped, if this record reports that.
    pub fn lost(self) -> Option<u64> {
        self.body.rest_as_words().nth(1).filter(|_| self.kind == perf::PERF_RECORD_LOST)
    }

    /// Converts a record about a process or its mappings. Returns `None` for any other, or if the
    /// record is too short.
    pub fn event(self, time: Time) -> Option<Event> {
        let mut body = self.body;
        let (pid, second) = (Pid(body.u32()?), body.u32()?);
        let (tid, kind) = match self.kind {
            perf::PERF_RECORD_FORK => {
                let (tid, parent_thread) = (body.u32()?, Tid(body.u32()?));
                (tid, EventKind::Fork { parent: Pid(second), parent_thread })
            }
            perf::PERF_RECORD_EXIT => (body.u32()?, EventKind::Exit),
            perf::PERF_RECORD_COMM if self.has(perf::PERF_RECORD_MISC_COMM_EXEC) => {
                (second, EventKind::Exec { name: body.rest_as_text().into() })
            }
            perf::PERF_RECORD_COMM => {
                (second, EventKind::Rename { name: body.rest_as_text().into() })
            }
            perf::PERF_RECORD_MMAP | perf::PERF_RECORD_MMAP2 => {
                (second, EventKind::Map(Arc::new(self.mapping(body)?)))
            }
            _ => return None,
        };
        Some(Event { time, pid, tid: Tid(tid), kind })
    }

    fn mapping(self, mut body: Fields) -> Option<Mapping> {
        let (start, length, offset) = (Address(body.u64()?), body.u64()?, body.u64()?);
        let end = Address(start.0.saturating_add(length));
        let (mut id, mut build_id) = (FileId::default(), None);
        let (mut executable, mut shared) = (!self.has(perf::PERF_RECORD_MISC_MMAP_DATA), false);
        if self.kind == perf::PERF_RECORD_MMAP2 {
            let mut file = body.words(3)?;
            if self.has(perf::PERF_RECORD_MISC_MMAP_BUILD_ID) {
                let size = *file.bytes(4)?.first()?;
                build_id = Some(BuildId(file.bytes(size.into())?.into()));
            } else {
                id = FileId { major: file.u32()?, minor: file.u32()?, inode: file.u64()? };
            }
            executable = body.u32()? & libc::PROT_EXEC as u32 != 0;
            shared = body.u32()? & libc::MAP_SHARED as u32 != 0;
        }
        let memory = Memory::named(OsStr::from_bytes(body.rest_as_text()).into(), id, build_id);
        Some(Mapping { start, end, offset, shared, executable, memory })
    }
}
