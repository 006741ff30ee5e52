//! Processes that were running before we looked, from /proc.
//!
//! Names and paths there are bytes of the target's choosing, which the `procfs` crate would refuse.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::Arc;

use c2c_model::{Address, Event, EventKind, FileId, Mapping, Memory, Pid, Text, Tid, Time};

pub struct Status {
    /// Of the process, if this is one of its threads.
    pub pid: Pid,
    pub parent: Pid,
    pub running: bool,
}

pub fn status(id: u32) -> Option<Status> {
    let bytes = fs::read(format!("/proc/{id}/status")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let number = |name| field(name)?.parse::<u32>().ok();
    // A main thread that ends first stays as a zombie while the others run.
    let running = !field("State:")?.starts_with(['Z', 'X']) || number("Threads:")? > 1;
    Some(Status { pid: Pid(number("Tgid:")?), parent: Pid(number("PPid:")?), running })
}

pub fn name(id: u32) -> Option<Text> {
    let name = fs::read(format!("/proc/{id}/comm")).ok()?;
    Some(name.strip_suffix(b"\n").unwrap_or(&name).into())
}

pub fn ids(directory: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The events that would have brought a process to where it is.
pub fn events(pid: Pid, time: Time) -> Vec<Event> {
    let event = |tid, kind| Event { time, pid, tid: Tid(tid), kind };
    let threads: Vec<_> = ids(&format!("/proc/{pid}/task")).collect();
    let mut events: Vec<_> = threads
        .iter()
        .filter_map(|tid| Some(event(*tid, EventKind::Rename { name: name(*tid)? })))
        .collect();

    let mut mappings = mappings(pid);
    // The first executable mapping is taken for the program, as after an exec.
    let program = fs::read_link(format!("/proc/{pid}/exe")).ok();
    mappings.sort_by_key(|mapping| mapping.file().map(|file| &file.path) != program.as_ref());
    events.extend(
        mappings.into_iter().map(|mapping| event(pid.0, EventKind::Map(Arc::new(mapping)))),
    );
    if threads.is_empty() {
        events.push(event(pid.0, EventKind::Exit));
    }
    events
}

/// In order of address, and empty if the process has ended.
pub fn mappings(pid: Pid) -> Vec<Mapping> {
    let read = |tid| fs::read(format!("/proc/{tid}/maps")).ok().filter(|maps| !maps.is_empty());
    // The main thread may have ended before the others.
    let maps = ids(&format!("/proc/{pid}/task")).take(2).find_map(read).unwrap_or_default();
    maps.split(|byte| *byte == b'\n').filter_map(mapping).collect()
}

pub fn has_thread(pid: Pid, tid: Tid) -> bool {
    Path::new(&format!("/proc/{pid}/task/{tid}")).exists()
}

fn mapping(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut field = || str::from_utf8(fields.next()?).ok();
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let ((start, end), permissions, offset) = (field()?.split_once('-')?, field()?, field()?);
    let ((major, minor), inode) = (field()?.split_once(':')?, field()?.parse().ok()?);
    let id = FileId { major: hex(major)? as u32, minor: hex(minor)? as u32, inode };
    let name = unescape(fields.next().unwrap_or_default().trim_ascii_start());
    Some(Mapping {
        start: Address(hex(start)?),
        end: Address(hex(end)?),
        offset: hex(offset)?,
        shared: permissions.contains('s'),
        executable: permissions.contains('x'),
        memory: Memory::named(name.into(), id, None),
    })
}

/// A newline is the one byte that the kernel escapes here.
fn unescape(mut name: &[u8]) -> OsString {
    let mut bytes = Vec::new();
    while let Some((&byte, rest)) = name.split_first() {
        let (byte, rest) = name.strip_prefix(br"\012").map_or((byte, rest), |rest| (b'\n', rest));
        bytes.push(byte);
        name = rest;
    }
    OsString::from_vec(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_may_hold_spaces_and_any_bytes() {
        let found =
            mapping(b"7f00-8f00 rw-s 00002000 fe:01 77      /a b/\xff\\012 (deleted)").unwrap();
        assert_eq!((found.end, found.offset, found.shared), (Address(0x8f00), 0x2000, true));
        assert_eq!(
            found.file().unwrap().path.as_os_str().as_encoded_bytes(),
            b"/a b/\xff\n (deleted)"
        );
        assert_eq!(found.file().unwrap().id, FileId { major: 0xfe, minor: 1, inode: 77 });
        assert_eq!(mapping(b"1000-2000 rw-p 00000000 00:00 0 ").unwrap().memory, Memory::Anonymous);
    }
}
