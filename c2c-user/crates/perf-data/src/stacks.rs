//! A sample's callers, from any of perf's three ways to record them: a chain that the kernel walked,
//! the processor's last branch records (LBR), or a copy of the stack.

use c2c_model::{Address, Inspector, MemoryCopy, Processes, Stack, StackCopy, Tid};
use c2c_perf_record::Fields;
use perf_event_open_sys::bindings as perf;
use rustc_hash::FxHashMap;

use super::attr::{Branches, Bulk, Sample};

/// perf's own limit.
pub const MAX_FRAMES: usize = 127;
const MAX_THREADS: usize = 1 << 16;

/// How perf numbers an architecture's registers.
pub struct Registers {
    frame_pointer: u32,
    stack_pointer: u32,
    ip: u32,
    link: Option<u32>,
    code_mask: u64,
}

impl Registers {
    pub const X86_64: Self =
        Self { frame_pointer: 6, stack_pointer: 7, ip: 8, link: None, code_mask: u64::MAX };
    /// A recording does not say how wide an address is. On servers it has 48 bits.
    pub const ARM64: Self = Self {
        frame_pointer: 29,
        stack_pointer: 31,
        ip: 32,
        link: Some(30),
        code_mask: u64::MAX >> 16,
    };
}

/// From, to and flags.
type Branch = [u64; 3];

pub struct Stacks<'a> {
    processes: &'a Processes,
    unwinder: &'a mut dyn Inspector,
    registers: Registers,
    /// The size of the processor's ring, if stacks are to be stitched.
    ring: Option<u64>,
    latest: FxHashMap<Tid, Latest>,
}

/// A thread's last sample.
struct Latest {
    top: u64,
    recorded: usize,
    /// Those that were recorded, and then those that were stitched on.
    calls: Vec<Branch>,
}

impl<'a> Stacks<'a> {
    pub fn new(
        processes: &'a Processes,
        unwinder: &'a mut dyn Inspector,
        registers: Registers,
        ring: Option<u64>,
    ) -> Self {
        Self { processes, unwinder, registers, ring, latest: FxHashMap::default() }
    }

    /// For a sample whose stack is not wanted. A later one may be stitched to it.
    #[inline]
    pub fn pass(&mut self, sample: &Sample) {
        if let Some(calls) = self.ring.and_then(|_| sample.bulk().calls) {
            self.calls(sample.tid, &calls);
        }
    }

    pub fn of(&mut self, sample: &Sample) -> Option<Stack> {
        let is_frame = |word: &u64| *word < perf::PERF_CONTEXT_MAX;
        let chain = sample.callchain.rest_as_words().filter(is_frame).map(Address);
        let (bulk, mut frames) = (sample.bulk(), Vec::from_iter(chain));
        let in_kernel = frames.iter().take_while(|frame| frame.is_kernel()).count();
        if let Some(calls) = &bulk.calls {
            frames.truncate(in_kernel + 1);
            frames.extend((frames.is_empty()).then_some(sample.code));
            // A branch gives its call's first byte, and a stack has the address after one of them.
            frames.extend(
                self.calls(sample.tid, calls).iter().map(|[from, ..]| Address(*from).plus(1)),
            );
        } else if let Some(copy) = copy(sample, &bulk, &self.registers) {
            frames.truncate(in_kernel);
            frames.extend(self.unwinder.unwind(self.processes, &[copy]).concat());
        }
        (frames.len() > 1).then(|| frames.into())
    }

    fn calls(&mut self, tid: Tid, branches: &Branches) -> Vec<Branch> {
        let words: Vec<_> = branches.entries.rest_as_words().collect();
        let mut calls = words.as_chunks().0.to_vec();
        if let Some((ring, top)) = self.ring.zip(branches.top) {
            let recorded = calls.len();
            let older = self.latest.get(&tid).and_then(|latest| latest.beyond(&calls, top, ring));
            calls
                .extend(older.unwrap_or_default().iter().take(MAX_FRAMES.saturating_sub(recorded)));
            if self.latest.len() >= MAX_THREADS {
                self.latest.clear();
            }
            self.latest.insert(tid, Latest { top, recorded, calls: calls.clone() });
        }
        calls
    }
}

impl Latest {
    /// The calls that a later sample has lost, because deeper ones took their places in the ring.
    /// Its oldest call has to be in this one too, at the same place in the ring.
    fn beyond(&self, later: &[Branch], top: u64, ring: u64) -> Option<&[Branch]> {
        let oldest = (top % ring + ring - (later.len() as u64).checked_sub(1)? % ring) % ring;
        let index = ((self.top % ring + ring - oldest) % ring) as usize;
        let is_shared = self.calls.get(..self.recorded)?.get(index) == later.last();
        self.calls.get(index + 1..).filter(|_| is_shared)
    }
}

fn copy(sample: &Sample, bulk: &Bulk, numbers: &Registers) -> Option<StackCopy> {
    let (present, values): (u64, Fields) = bulk.registers.filter(|_| !bulk.stack.is_empty())?;
    let register = |number: u32| {
        let index = (present & ((1 << number) - 1)).count_ones() as usize;
        values.rest_as_words().nth(index).filter(|_| present >> number & 1 == 1).map(Address)
    };
    let sp = register(numbers.stack_pointer)?;
    Some(StackCopy {
        pid: sample.pid,
        time: sample.time,
        ip: register(numbers.ip)?,
        stack_pointer: sp,
        frame_pointer: register(numbers.frame_pointer).unwrap_or_default(),
        link: numbers.link.and_then(register),
        code_mask: numbers.code_mask,
        stack: MemoryCopy { start: sp, bytes: bulk.stack.into() },
    })
}
