//! Tracks which process had a pid at any time, and which memory an address meant to it.

mod space;
mod spans;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use space::AddressSpace;
use spans::Span;

use crate::{
    Address, Code, CodePlace, Event, EventKind, Generation, LineSize, Mapping, MemoryLine, Owner,
    Pid, Text, Tid, Time,
};

/// One process, from a fork or an exec until its next exec or its end.
#[derive(Clone, Debug, Default)]
pub struct Process {
    pid: Pid,
    since: Time,
    pub space: AddressSpace,
    executable: Option<Text>,
    name: Option<Text>,
    threads: FxHashSet<Tid>,
    ended: Option<Time>,
    pub runs_jvm: bool,
}

impl Process {
    /// Returns the path of the first file that it mapped for execution, or else its name.
    pub fn executable(&self) -> Option<&Text> {
        self.executable.as_ref().or(self.name.as_ref())
    }
}

/// The process that had a pid at some time, for looking up several addresses in it.
#[derive(Clone, Copy)]
pub struct ProcessView<'a> {
    pid: Pid,
    time: Time,
    process: Option<&'a Process>,
    line_size: LineSize,
}

impl<'a> ProcessView<'a> {
    #[inline(always)]
    pub fn mapping(self, address: Address) -> Option<&'a Arc<Mapping>> {
        self.process?.space.at(address, self.time)
    }

    /// Returns what [`Processes::line`] does, and the line's mapping.
    #[inline(always)]
    pub fn line(self, address: Address) -> (MemoryLine, Option<&'a Arc<Mapping>>) {
        self.locate(self.line_size.line_of(address), |mapping| mapping.shared)
    }

    /// Returns the memory that starts at an address, and its mapping. `by_file` picks the mappings
    /// whose memory is their file's.
    #[inline(always)]
    fn locate(
        self,
        address: Address,
        by_file: fn(&Mapping) -> bool,
    ) -> (MemoryLine, Option<&'a Arc<Mapping>>) {
        let of = |owner, offset| MemoryLine { owner, offset, generation: Generation::default() };
        if address.is_kernel() {
            return (of(Owner::Kernel, address.0), None);
        }
        let span = self.process.and_then(|process| process.space.span_at(address, self.time));
        let mapping = span.map(|span| &span.mapping);
        let line = match mapping.filter(|it| by_file(it)).and_then(|it| Some((it, it.file()?))) {
            Some((it, file)) => of(Owner::of_file(file), it.file_offset(address)),
            None => MemoryLine {
                generation: span.map(|span| span.generation).unwrap_or_default(),
                ..of(self.owner(), address.0)
            },
        };
        (line, mapping)
    }

    /// Returns a key that is equal for two views in which every code address means the same.
    #[inline(always)]
    pub fn code_layout(self) -> CodeLayout {
        CodeLayout(self.owner(), self.process.map_or(0, |it| it.space.code_version(self.time)))
    }

    /// Returns the owner of the process's private memory.
    #[inline(always)]
    pub fn owner(self) -> Owner {
        Owner::Process(self.pid, self.process.map(|process| process.since).unwrap_or_default())
    }
}

/// One process, between two changes of its libraries. What was looked up by a code address holds
/// for as long as this stays the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeLayout(Owner, u32);

/// A range of one process's addresses that keeps its meaning for some time. It makes repeated
/// lookups quick.
#[derive(Clone, Debug)]
pub struct StableRange {
    addresses: Range<Address>,
    times: Range<Time>,
    /// The line at its start.
    first: MemoryLine,
}

impl StableRange {
    /// Returns what [`Processes::line`] does for the start of a line, if the range covers that
    /// address and time.
    #[inline(always)]
    pub fn line(&self, address: Address, time: Time) -> Option<MemoryLine> {
        let offset = self.first.offset.wrapping_add(address.0.wrapping_sub(self.addresses.start.0));
        (self.addresses.contains(&address) && self.times.contains(&time))
            .then_some(MemoryLine { offset, ..self.first })
    }
}

/// The processes and threads of a run, with their mappings, as its events have described them.
#[derive(Clone, Debug, Default)]
pub struct Processes {
    line_size: LineSize,
    /// The processes that have had each pid, oldest first.
    by_pid: FxHashMap<Pid, Vec<Process>>,
    thread_names: FxHashMap<Tid, Text>,
    ended_threads: FxHashMap<Tid, Time>,
}

impl Processes {
    pub fn new(line_size: LineSize) -> Self {
        Self { line_size, ..Self::default() }
    }

    pub fn line_size(&self) -> LineSize {
        self.line_size
    }

    /// Applies an event. Events must come in time order.
    pub fn apply(&mut self, event: &Event) {
        let Event { time, pid, tid, .. } = *event;
        match &event.kind {
            EventKind::Fork { parent, parent_thread } => {
                self.ended_threads.remove(&tid);
                match self.thread_names.get(parent_thread).cloned() {
                    Some(name) => self.thread_names.insert(tid, name),
                    None => self.thread_names.remove(&tid),
                };
                if *parent != pid {
                    let child = self.at(*parent, time).map(|parent| Process {
                        space: parent.space.forked(),
                        executable: parent.executable.clone(),
                        name: parent.name.clone(),
                        ..Process::default()
                    });
                    self.begin(pid, time, child.unwrap_or_default());
                }
                self.latest(pid).threads.insert(tid);
            }
            EventKind::Exec { name } => {
                self.begin(pid, time, Process { name: Some(name.clone()), ..Process::default() });
                self.ended_threads.remove(&tid);
                self.name_thread(pid, tid, name);
            }
            EventKind::Rename { name } => self.name_thread(pid, tid, name),
            EventKind::Map(mapping) => {
                let process = self.latest(pid);
                if let Some(file) = mapping.file().filter(|_| mapping.executable) {
                    let path = || file.path.as_os_str().as_encoded_bytes().into();
                    process.executable.get_or_insert_with(path);
                    process.runs_jvm |= file.is_jvm();
                }
                process.space.map(Arc::clone(mapping), time);
            }
            EventKind::StillMapped(mapped) => self.latest(pid).space.check(mapped, time),
            EventKind::Exit => {
                self.ended_threads.insert(tid, time);
                let process = self.latest(pid);
                process.threads.remove(&tid);
                if process.threads.is_empty() {
                    process.ended = Some(time);
                }
            }
        }
    }

    fn name_thread(&mut self, pid: Pid, tid: Tid, name: &Text) {
        self.thread_names.insert(tid, name.clone());
        let process = self.latest(pid);
        process.threads.insert(tid);
        process.name.get_or_insert_with(|| name.clone());
    }

    fn begin(&mut self, pid: Pid, since: Time, process: Process) {
        let lives = self.by_pid.entry(pid).or_default();
        if let Some(previous) = lives.last_mut() {
            previous.ended.get_or_insert(since);
        }
        lives.push(Process { pid, since, ..process });
    }

    fn latest(&mut self, pid: Pid) -> &mut Process {
        let lives = self.by_pid.entry(pid).or_default();
        if lives.is_empty() {
            lives.push(Process { pid, ..Process::default() });
        }
        let last = lives.len() - 1;
        &mut lives[last]
    }

    #[inline]
    pub fn at(&self, pid: Pid, time: Time) -> Option<&Process> {
        let lives = self.by_pid.get(&pid)?;
        lives.get(lives.partition_point(|life| life.since <= time).saturating_sub(1))
    }

    #[inline]
    pub fn mapping(&self, pid: Pid, address: Address, time: Time) -> Option<&Arc<Mapping>> {
        self.view(pid, time).mapping(address)
    }

    /// Returns the identity of an address's cache line. Private memory belongs to its process, and
    /// shared memory to its backing object, so that two processes meet there at different
    /// addresses.
    #[inline]
    pub fn line(&self, pid: Pid, address: Address, time: Time) -> MemoryLine {
        self.view(pid, time).line(address).0
    }

    /// Returns the identity of an instruction, which is the same in every process that maps its
    /// file.
    pub fn instruction(&self, pid: Pid, address: Address, time: Time) -> CodePlace {
        let (MemoryLine { owner, offset, .. }, _) = self.view(pid, time).locate(address, |_| true);
        CodePlace { owner, offset }
    }

    #[inline(always)]
    pub fn view(&self, pid: Pid, time: Time) -> ProcessView<'_> {
        ProcessView { pid, time, process: self.at(pid, time), line_size: self.line_size }
    }

    /// Returns the range around an address, if its mapping at that time is the last that the
    /// process had there.
    pub fn stable_range(&self, pid: Pid, address: Address, time: Time) -> Option<StableRange> {
        let view = self.view(pid, time);
        let process = view.process.filter(|_| !address.is_kernel())?;
        let span = process.space.last_at(address);
        let span = span.filter(|it| it.since <= time && !Address(it.end.0 - 1).is_kernel())?;
        let lives = self.by_pid.get(&pid)?;
        let next_life = lives.get(lives.partition_point(|life| life.since <= process.since));
        let times = span.since.max(process.since)..next_life.map_or(Time(u64::MAX), |it| it.since);
        let (first, _) = view.locate(span.start, |mapping| mapping.shared);
        Some(StableRange { addresses: span.start..span.end, times, first })
    }

    /// Returns where a process has a line now. It may have mapped shared memory more than once.
    pub fn addresses_of(&self, line: MemoryLine, pid: Pid) -> Vec<Address> {
        let Some(process) = self.by_pid.get(&pid).and_then(|lives| lives.last()) else {
            return Vec::new();
        };
        if line.owner == Owner::Process(process.pid, process.since) {
            return vec![Address(line.offset)];
        }
        let shared = process.space.spans().filter(|span| span.mapping.shared);
        let addresses = shared.filter_map(|Span { start, end, mapping, .. }| {
            let address = mapping.start.plus(line.offset.checked_sub(mapping.offset)?);
            ((*start..*end).contains(&address) && Owner::of_file(mapping.file()?) == line.owner)
                .then_some(address)
        });
        addresses.collect()
    }

    /// Returns the instruction at an address, or `None` if that is in no mapping.
    pub fn code(&self, pid: Pid, address: Address, time: Time) -> Option<Code> {
        if address.is_kernel() {
            return Some(Code::Kernel(address));
        }
        let mapping = self.mapping(pid, address, time)?;
        Some(match mapping.file().cloned() {
            Some(file) => Code::File { file, offset: mapping.file_offset(address) },
            None => Code::Jit { pid, address },
        })
    }

    pub fn thread_name(&self, tid: Tid) -> Option<&Text> {
        self.thread_names.get(&tid)
    }

    /// Returns the processes that may have unmapped much of what they are thought to have.
    pub fn in_need_of_check(&self) -> impl Iterator<Item = Pid> {
        self.running().filter(|process| process.space.needs_check()).map(|process| process.pid)
    }

    pub fn any_runs_jvm(&self) -> bool {
        self.running().any(|process| process.runs_jvm)
    }

    pub fn running_threads(&self) -> impl Iterator<Item = (Pid, Tid)> {
        self.running().flat_map(|process| process.threads.iter().map(|tid| (process.pid, *tid)))
    }

    fn running(&self) -> impl Iterator<Item = &Process> {
        self.by_pid.values().filter_map(|lives| lives.last()).filter(|life| life.ended.is_none())
    }

    pub fn is_running(&self, tid: Tid) -> bool {
        self.thread_names.contains_key(&tid) && !self.ended_threads.contains_key(&tid)
    }

    /// Drops what no sample from `time` on can refer to.
    pub fn forget_before(&mut self, time: Time) {
        self.by_pid.retain(|_, lives| {
            lives.retain(|life| life.ended.is_none_or(|ended| ended >= time));
            lives.iter_mut().for_each(|life| life.space.forget_before(time));
            !lives.is_empty()
        });
        for (tid, _) in self.ended_threads.extract_if(|_, ended| *ended < time) {
            self.thread_names.remove(&tid);
        }
    }
}
