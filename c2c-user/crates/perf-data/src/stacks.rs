//! Reads a sample's callers, from any of perf's three ways to record them: a chain that the kernel
//! walked, the processor's last branch records (LBR), or a copy of the stack.

use c2c_model::{Address, Inspector, MemoryCopy, Processes, Stack, StackCopy, Tid};
use c2c_perf_record::Fields;
use perf_event_open_sys::bindings as perf;
use rustc_hash::FxHashMap;

use super::attr::{Branches, PerfSample, StackData};

/// This is perf's own limit.
pub const MAX_FRAMES: usize = 127;
const MAX_THREADS: usize = 1 << 16;

/// The numbers that perf gives an architecture's registers, and the mask for its code addresses.
pub struct PerfRegs {
    frame_pointer: u32,
    stack_pointer: u32,
    ip: u32,
    link: Option<u32>,
    code_mask: u64,
}

pub const X86_64: PerfRegs =
    PerfRegs { frame_pointer: 6, stack_pointer: 7, ip: 8, link: None, code_mask: u64::MAX };
/// A recording does not say how wide an address is. On Arm servers it has 48 bits.
pub const ARM64: PerfRegs =
    PerfRegs { frame_pointer: 29, stack_pointer: 31, ip: 32, link: Some(30), code_mask: !0 >> 16 };

/// One last branch record: from, to and flags.
type Branch = [u64; 3];

/// Turns samples into call stacks. It remembers each thread's last branches, for stitching.
pub struct StackReader<'a> {
    processes: &'a Processes,
    unwinder: &'a mut dyn Inspector,
    registers: PerfRegs,
    /// The size of the processor's ring, if stacks are to be stitched.
    ring: Option<u64>,
    latest: FxHashMap<Tid, LastCalls>,
}

/// The calls in a thread's last sample.
struct LastCalls {
    top: u64,
    recorded: usize,
    /// The calls that were recorded, and then those that were stitched on.
    calls: Vec<Branch>,
}

impl<'a> StackReader<'a> {
    pub fn new(
        processes: &'a Processes,
        unwinder: &'a mut dyn Inspector,
        registers: PerfRegs,
        ring: Option<u64>,
    ) -> Self {
        Self { processes, unwinder, registers, ring, latest: FxHashMap::default() }
    }

    /// Notes the branches of a sample whose stack is not wanted, since a later one may be stitched
    /// to it.
    #[inline]
    pub fn pass(&mut self, sample: &PerfSample) {
        if let Some(calls) = self.ring.and_then(|_| sample.stack_data().calls) {
            self.calls(sample.tid, &calls);
        }
    }

    /// Returns a sample's stack, or `None` if it has no callers.
    pub fn of(&mut self, sample: &PerfSample) -> Option<Stack> {
        let is_frame = |word: &u64| *word < perf::PERF_CONTEXT_MAX;
        let chain = sample.callchain.rest_as_words().filter(is_frame).map(Address);
        let (stack_data, mut frames) = (sample.stack_data(), Vec::from_iter(chain));
        let in_kernel = frames.iter().take_while(|frame| frame.is_kernel()).count();
        if let Some(calls) = &stack_data.calls {
            frames.truncate(in_kernel + 1);
            frames.extend((frames.is_empty()).then_some(sample.code));
            // A branch gives its call's first byte, and a stack has the address after one of them.
            let calls = self.calls(sample.tid, calls);
            frames.extend(calls.iter().map(|[from, ..]| Address(*from).plus(1)));
        } else if let Some(copy) = copy(sample, &stack_data, &self.registers) {
            frames.truncate(in_kernel);
            frames.extend(self.unwinder.unwind(self.processes, &[copy]).concat());
        }
        (frames.len() > 1).then(|| frames.into())
    }

    /// Returns a sample's calls, extended by those that stitching recovers.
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
            self.latest.insert(tid, LastCalls { top, recorded, calls: calls.clone() });
        }
        calls
    }
}

impl LastCalls {
    /// Returns the calls that a later sample has lost, because deeper ones took their places in the
    /// ring. Its oldest call has to be in this sample too, at the same place in the ring.
    fn beyond(&self, later: &[Branch], top: u64, ring: u64) -> Option<&[Branch]> {
        let oldest = (top % ring + ring - (later.len() as u64).checked_sub(1)? % ring) % ring;
        let index = ((self.top % ring + ring - oldest) % ring) as usize;
        let is_shared = self.calls.get(..self.recorded)?.get(index) == later.last();
        self.calls.get(index + 1..).filter(|_| is_shared)
    }
}

fn copy(sample: &PerfSample, stack_data: &StackData, numbers: &PerfRegs) -> Option<StackCopy> {
    let (present, values): (u64, Fields) =
        stack_data.registers.filter(|_| !stack_data.stack.is_empty())?;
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
        stack: MemoryCopy { start: sp, bytes: stack_data.stack.into() },
    })
}
