//! The ring's records as events.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use bytes::Buf;
use perf_event_open_sys::bindings as perf;

use crate::model::{Address, Event, EventKind, FileId, Mapping, Memory, Pid, Tid, Time};

/// Appends the events, and returns whether the kernel had to drop some.
pub fn parse(mut records: &[u8], events: &mut Vec<Event>) -> bool {
    let mut overflowed = false;
    while let Some((kind, misc, body)) = next(&mut records) {
        overflowed |= kind == perf::PERF_RECORD_LOST;
        events.extend(event(kind, misc.into(), body));
    }
    overflowed
}

fn next<'a>(records: &mut &'a [u8]) -> Option<(u32, u16, &'a [u8])> {
    let (kind, misc) = (records.try_get_u32_le().ok()?, records.try_get_u16_le().ok()?);
    let size = usize::from(records.try_get_u16_le().ok()?).checked_sub(8)?;
    Some((kind, misc, records.split_off(..size)?))
}

fn event(kind: u32, misc: u32, body: &[u8]) -> Option<Event> {
    let (mut body, time) = body.split_last_chunk()?;
    let mut id = || body.try_get_u32_le().ok();
    let (pid, second) = (Pid(id()?), id()?);
    let (tid, kind) = match kind {
        perf::PERF_RECORD_FORK => {
            (id()?, EventKind::Fork { parent: Pid(second), parent_thread: Tid(id()?) })
        }
        perf::PERF_RECORD_EXIT => (id()?, EventKind::Exit),
        perf::PERF_RECORD_COMM if misc & perf::PERF_RECORD_MISC_COMM_EXEC != 0 => {
            (second, EventKind::Exec { name: string(body)?.into() })
        }
        perf::PERF_RECORD_COMM => (second, EventKind::Rename { name: string(body)?.into() }),
        perf::PERF_RECORD_MMAP2 => (second, EventKind::Map(Arc::new(mapping(body)?))),
        _ => return None,
    };
    Some(Event { time: Time(u64::from_le_bytes(*time)), pid, tid: Tid(tid), kind })
}

fn mapping(body: &[u8]) -> Option<Mapping> {
    let (mut fixed, name) = body.split_at_checked(56)?;
    let (start, length, offset) =
        (Address(fixed.get_u64_le()), fixed.get_u64_le(), fixed.get_u64_le());
    let id =
        FileId { major: fixed.get_u32_le(), minor: fixed.get_u32_le(), inode: fixed.get_u64_le() };
    let (_generation, protection, flags) =
        (fixed.get_u64_le(), fixed.get_i32_le(), fixed.get_i32_le());
    Some(Mapping {
        start,
        end: start.plus(length),
        offset,
        shared: flags & libc::MAP_SHARED != 0,
        executable: protection & libc::PROT_EXEC != 0,
        memory: Memory::named(OsStr::from_bytes(string(name)?).into(), id, None),
    })
}

fn string(bytes: &[u8]) -> Option<&[u8]> {
    bytes.split(|byte| *byte == 0).next()
}
