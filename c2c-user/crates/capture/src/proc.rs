//! Reads processes from /proc, for those that ran before we started or whose events were lost.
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

use crate::machine::files::numbered;

/// The facts from /proc/ID/status that decide whether a process can be a target.
pub struct ProcStatus {
    /// The process's id, which differs from the id that was asked about if that is a thread's.
    pub pid: Pid,
    pub parent: Pid,
    pub running: bool,
}

pub fn status(id: u32) -> Option<ProcStatus> {
    let bytes = fs::read(format!("/proc/{id}/status")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let number = |name| field(name)?.parse::<u32>().ok();
    // A main thread that ends first stays as a zombie while the others run.
    let running = !field("State:")?.starts_with(['Z', 'X']) || number("Threads:")? > 1;
    Some(ProcStatus { pid: Pid(number("Tgid:")?), parent: Pid(number("PPid:")?), running })
}

pub fn name(id: u32) -> Option<Text> {
    let name = fs::read(format!("/proc/{id}/comm")).ok()?;
    Some(name.strip_suffix(b"\n").unwrap_or(&name).into())
}

pub fn threads(pid: Pid) -> impl Iterator<Item = Tid> {
    numbered(format!("/proc/{pid}/task").into(), "").map(Tid)
}

/// Returns the CPU on which a thread ran last.
pub fn last_cpu(thread: Tid) -> Option<Cpu> {
    let stat = fs::read(format!("/proc/{thread}/task/{thread}/stat")).ok()?;
    // The thread's name comes before the last bracket.
    let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    Some(Cpu(fields.split_whitespace().nth(36)?.parse().ok()?))
}

/// The result of reading one process from /proc.
pub struct ProcScan {
    /// The events that bring what was known of the process up to date.
    pub events: Vec<Event>,
    /// The number of threads and mappings that were read, as a measure of the cost.
    pub lines: usize,
}

/// Reads a process's threads and mappings, and compares them with what is `known`.
pub fn read(pid: Pid, time: Time, known: &Processes) -> ProcScan {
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
    ProcScan { events, lines }
}

/// Compares files leniently, since the kernel's records and /proc can differ on a file's path or on
/// its inode, as in a container.
fn is_same_file(one: &Mapping, other: &Mapping) -> bool {
    one.file().zip(other.file()).is_some_and(|(one, other)| {
        one.id.inode == other.id.inode || one.path.file_name() == other.path.file_name()
    })
}

/// Returns a process's mappings in order of address, or none if it has ended.
fn mappings(pid: Pid) -> Vec<Mapping> {
    let read = |tid| fs::read(format!("/proc/{tid}/maps")).ok().filter(|maps| !maps.is_empty());
    // The main thread may have ended before the others.
    let maps = threads(pid).take(2).find_map(read).unwrap_or_default();
    maps.split(|byte| *byte == b'\n').filter_map(mapping).collect()
}

pub fn has_thread(pid: Pid, tid: Tid) -> bool {
    Path::new(&format!("/proc/{pid}/task/{tid}")).exists()
}

/// Parses one line of /proc/PID/maps.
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

/// Restores the newlines in a path, which are the only bytes that the kernel escapes here.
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
        let file = found.file().unwrap();
        assert_eq!(file.path.as_os_str().as_encoded_bytes(), b"/a b/\xff\n (deleted)");
        assert_eq!(file.id, FileId { major: 0xfe, minor: 1, inode: 77 });
        assert_eq!(mapping(b"1000-2000 rw-p 00000000 00:00 0 ").unwrap().memory, Memory::Anonymous);
    }
}
