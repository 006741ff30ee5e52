//! Reads the copies of stacks and Java heaps that samples leave in a ring buffer.

use std::collections::VecDeque;

use anyhow::Result;
use aya::maps::{Array, HashMap, MapData, RingBuf};
use bytemuck::{Pod, bytes_of, try_pod_read_unaligned};
use c2c_ebpf::copy::{CHUNK, CopyHeader, CopyKind, HeapCopy, OpenWindow, StackRegisters};
use c2c_ebpf::layout::RowKey;
use c2c_model::{
    Address, Event, EventKind, LineSize, MemoryCopy, ObjectCopy, Pid, StackCopy, Time,
    WindowRequest,
};
use rustc_hash::FxHashMap;

use super::bpf::{Bpf, Plain};
use super::machine::processor;

/// Stack copies of this total size may wait for the next drain. Later samples get no callers.
const MAX_WAITING_BYTES: usize = 32 << 20;
/// This many of the latest copies from Java heaps wait for a window on their line.
const MAX_HEAP_COPIES: usize = 2048;
const COPIES_TO_A_WINDOW: usize = 8;

/// Ties a copy to its sample, by the CPU and the copy's number on that CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CopyId(u16, u16);

impl CopyId {
    pub fn of(key: &RowKey) -> Option<Self> {
        (key.copy != 0).then_some(Self(key.cpu, key.copy))
    }
}

/// The ring of copies, the copies that were read from it, and the maps that control the copying.
pub struct CopyRing {
    ring: RingBuf<MapData>,
    window: Array<MapData, Plain<OpenWindow>>,
    jvms: HashMap<MapData, u32, u8>,
    pub stacks: FxHashMap<CopyId, StackCopy>,
    /// The copies from Java heaps, oldest first.
    heaps: VecDeque<(Pid, HeapCopy)>,
}

impl CopyRing {
    pub fn new(bpf: &mut Bpf) -> Result<Self> {
        Ok(Self {
            ring: bpf.map("COPIES")?.try_into()?,
            window: bpf.map("WINDOW")?.try_into()?,
            jvms: bpf.map("JVMS")?.try_into()?,
            stacks: FxHashMap::default(),
            heaps: VecDeque::new(),
        })
    }

    /// Keeps track of which processes run a JVM, since only their heaps are copied.
    pub fn follow(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Map(mapping)
                if mapping.executable && mapping.file().is_some_and(|it| it.is_jvm()) =>
            {
                // With the map full, its objects go unnamed.
                _ = self.jvms.insert(event.pid.0, 0, 0);
            }
            EventKind::Exec { .. } | EventKind::Exit if event.pid.0 == event.tid.0 => {
                _ = self.jvms.remove(&event.pid.0);
            }
            _ => {}
        }
    }

    /// Forgets all JVMs. Exits may have gone unseen, so another process may have a JVM's id by now.
    pub fn forget(&mut self) {
        self.heaps = VecDeque::new();
        for pid in Vec::from_iter(self.jvms.keys().map_while(Result::ok)) {
            _ = self.jvms.remove(&pid);
        }
    }

    /// Calls `watch` with the ring empty, and tells the programs meanwhile which line is watched.
    pub fn during<T>(
        &mut self,
        request: &WindowRequest,
        size: LineSize,
        watch: impl FnOnce() -> T,
    ) -> Result<T> {
        self.fetch();
        let line = request.places.first().map_or(0, |place| place.line.0);
        let (line_bytes, wants_stacks) = (size.bytes() as u32, request.measures.into());
        self.window.set(0, Plain(OpenWindow { line, line_bytes, wants_stacks }), 0)?;
        let result = watch();
        self.window.set(0, Plain(OpenWindow::default()), 0)?;
        Ok(result)
    }

    /// Moves the copies out of the ring.
    pub fn fetch(&mut self) {
        while let Some(record) = self.ring.next() {
            let Some((header, body)) = split::<CopyHeader>(&record) else { continue };
            if header.kind == CopyKind::HEAP {
                if self.heaps.len() == MAX_HEAP_COPIES {
                    self.heaps.pop_front();
                }
                self.heaps.extend(split(body).map(|(it, _)| (Pid(header.pid), it)));
            } else if self.stacks.len() * body.len() < MAX_WAITING_BYTES {
                self.stacks
                    .extend(stack(&header, body).map(|it| (CopyId(header.cpu, header.copy), it)));
            }
        }
    }

    /// Removes the heap copies for a line. Returns each process's latest for each instruction and
    /// address.
    pub fn take_objects(
        &mut self,
        line: Address,
        size: LineSize,
    ) -> FxHashMap<Pid, Vec<ObjectCopy>> {
        let is_there = |copy: &HeapCopy| size.line_of(Address(copy.address)) == line;
        let mut objects = FxHashMap::<_, Vec<ObjectCopy>>::default();
        for (pid, copy) in self.heaps.iter().rev().filter(|(_, copy)| is_there(copy)) {
            let own = objects.entry(*pid).or_default();
            let is_new =
                own.iter().all(|it| (it.code.0, it.address.0) != (copy.instruction, copy.address));
            own.extend((is_new && own.len() < COPIES_TO_A_WINDOW).then(|| object(copy)));
        }
        if !objects.is_empty() {
            self.heaps.retain(|(_, copy)| !is_there(copy));
        }
        objects
    }
}

fn object(copy: &HeapCopy) -> ObjectCopy {
    let piece = |start, bytes: &[u8]| MemoryCopy { start: Address(start), bytes: bytes.into() };
    let pointers = c2c_isa::NATIVE.sampling().saved_pointers.into();
    let far = copy.far.iter().take(pointers).filter(|it| it.address != 0);
    ObjectCopy {
        code: Address(copy.instruction),
        address: Address(copy.address),
        size: copy.size as u8,
        near: piece(copy.start, copy.near.as_flattened()),
        far: far.map(|it| piece(it.address, bytes_of(&it.words))).collect(),
    }
}

fn stack(header: &CopyHeader, body: &[u8]) -> Option<StackCopy> {
    let (StackRegisters { ip, sp, fp, link }, bytes) = split(body)?;
    let bytes = bytes.get(..header.chunks as usize * CHUNK)?.into();
    Some(StackCopy {
        pid: Pid(header.pid),
        time: Time(header.time),
        ip: Address(ip),
        stack_pointer: Address(sp),
        frame_pointer: Address(fp),
        link: (link != 0).then_some(Address(link)),
        code_mask: processor::code_mask(),
        stack: MemoryCopy { start: Address(sp - sp % CHUNK as u64), bytes },
    })
}

fn split<T: Pod>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (first, rest) = bytes.split_at_checked(size_of::<T>())?;
    Some((try_pod_read_unaligned(first).ok()?, rest))
}
