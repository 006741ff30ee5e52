//! Processes that were running before we looked, from /proc.
//!
//! Names and paths there are bytes of the target's choosing, which the `procfs` crate would refuse.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::Arc;

use c2c_model::{
    Address, Cpu, Event, EventKind, FileId, Mapping, Memory, Pid, Processes, Text, Tid, Time,
};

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

pub fn threads(pid: Pid) -> impl Iterator<Item = Tid> {
    ids(&format!("/proc/{pid}/task")).map(Tid)
}

pub fn last_cpu(thread: Tid) -> Option<Cpu> {
    let stat = fs::read(format!("/proc/{thread}/task/{thread}/stat")).ok()?;
    // The thread's name comes before the last bracket.
    let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    Some(Cpu(fields.split_whitespace().nth(36)?.parse().ok()?))
}

pub struct Reading {
    /// Those that would bring a process from what is known of it to where it is.
    pub events: Vec<Event>,
    /// How many threads and mappings had to be gone through.
    pub lines: usize,
}

pub fn read(pid: Pid, time: Time, known: &Processes) -> Reading {
    let event = |tid: Tid, kind| Event { time, pid, tid, kind };
    let (main, threads, mut mappings) = (Tid(pid.0), Vec::from_iter(threads(pid)), mappings(pid));
    let lines = threads.len() + mappings.len();
    let still_mapped = EventKind::StillMapped(mappings.iter().map(|it| it.start..it.end).collect());
    let mut events = Vec::from_iter((!mappings.is_empty()).then(|| event(main, still_mapped)));

    // The first executable mapping is taken for the program, as after an exec.
    let program = fs::read_link(format!("/proc/{pid}/exe")).ok();
    let is_program =
        |it: &Mapping| it.executable && it.file().map(|file| &file.path) == program.as_ref();
    mappings.sort_by_key(|mapping| !is_program(mapping));
    let earlier = |mapping: &Mapping| known.mapping(pid, mapping.start, time);
    let is_replaced =
        |it: &Mapping| is_program(it) && !earlier(it).is_some_and(|old| is_same_file(old, it));
    let has_changed_program =
        known.at(pid, time).is_some() && mappings.first().is_some_and(is_replaced);
    if has_changed_program {
        events.push(event(main, EventKind::Exec { name: name(pid.0).unwrap_or_default() }));
    }

    let named = threads.iter().filter(|tid| has_changed_program || !known.is_running(**tid));
    events.extend(
        named.filter_map(|tid| Some(event(*tid, EventKind::Rename { name: name(tid.0)? }))),
    );
    mappings.retain(|it| has_changed_program || earlier(it).is_none_or(|old| **old != *it));
    events.extend(mappings.into_iter().map(|it| event(main, EventKind::Map(Arc::new(it)))));
    events.extend(threads.is_empty().then(|| event(main, EventKind::Exit)));
    Reading { events, lines }
}

/// The kernel's records and /proc can differ on a file's path or on its inode, as in a container.
fn is_same_file(one: &Mapping, other: &Mapping) -> bool {
    one.file().zip(other.file()).is_some_and(|(one, other)| {
        one.id.inode == other.id.inode || one.path.file_name() == other.path.file_name()
    })
}

/// In order of address, and empty if the process has ended.
fn mappings(pid: Pid) -> Vec<Mapping> {
    let read = |tid| fs::read(format!("/proc/{tid}/maps")).ok().filter(|maps| !maps.is_empty());
    // The main thread may have ended before the others.
    let maps = threads(pid).take(2).find_map(read).unwrap_or_default();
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
    use std::io::{Read, Write};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_second_reading_brings_only_changes_and_finds_an_exec_that_was_missed() {
        let script = "echo; read line; exec cat";
        let mut command = Command::new("sh");
        command.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (pid, mut known) = (Pid(child.id()), Processes::default());
        let mut read_after = |input: &[u8], time| {
            child.stdin.as_mut().unwrap().write_all(input).unwrap();
            child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
            read(pid, Time(time), &known).events.iter().for_each(|event| known.apply(event));
            assert_eq!(read(pid, Time(time), &known).events.len(), 1, "only what is still mapped");
            known.at(pid, Time(time)).unwrap().executable().unwrap().to_string()
        };
        assert_ne!(read_after(b"", 1), read_after(b"\n\n", 2));
        drop(child.stdin.take());
        child.wait().unwrap();
    }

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
