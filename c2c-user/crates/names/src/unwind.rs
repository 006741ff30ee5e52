//! Walks copies of stacks. The child reads each function's rule from the target's files, once, and
//! the stacks never leave this process.

use std::time::{Duration, Instant};

use c2c_model::{Address, Code, Inspector, ObjectCopy, Pid, Processes, Stack, StackCopy};
use c2c_names_wire::{FrameBase, FrameInfo, FrameRule};
use rustc_hash::FxHashMap;

use crate::client::Names;

/// A live run waits this long for new rules. Those that come too late serve later copies.
const LIVE_TIMEOUT: Duration = Duration::from_millis(25);

/// Finds the callers in copies of stacks, and has the objects in copies of a Java heap identified.
pub struct Unwinder {
    names: Names,
    max_frames: usize,
    timeout: Option<Duration>,
}

/// The unwinding of one copy of a stack. It can pause while a rule is being read.
pub struct StackWalk<'a> {
    copy: &'a StackCopy,
    pub frames: Vec<Address>,
    /// The registers of the frame that has yet to be checked.
    next: Option<FrameRegisters>,
}

#[derive(Clone, Copy)]
struct FrameRegisters {
    ip: Address,
    sp: Address,
    /// This is `None` if the frame pointer was saved beyond the copy.
    fp: Option<Address>,
    /// The link register. Only the innermost frame can still have its return address there.
    link: Option<Address>,
}

impl Unwinder {
    pub fn live(names: Names, max_frames: usize) -> Self {
        Self { names, max_frames, timeout: Some(LIVE_TIMEOUT) }
    }

    pub fn patient(names: Names, max_frames: usize) -> Self {
        Self { names, max_frames, timeout: None }
    }

    /// Returns how long to wait for answers. A child that is already busy may stay so for seconds,
    /// and is not waited for.
    fn deadline(&self) -> Option<Instant> {
        self.timeout
            .map(|it| Instant::now() + if self.names.is_idle() { it } else { Duration::ZERO })
    }

    /// Returns how to unwind from an address, or `None` while the child has not answered.
    fn info(&self, known: &Processes, copy: &StackCopy, address: Address) -> Option<FrameInfo> {
        let runs = known.mapping(copy.pid, address, copy.time).is_some_and(|it| it.executable);
        let Some(code) = known.code(copy.pid, address, copy.time).filter(|_| runs) else {
            return Some(FrameInfo::default());
        };
        if matches!(code, Code::Jit { .. })
            && known.at(copy.pid, copy.time).is_some_and(|it| it.runs_jvm)
        {
            // Only a JVM that still runs can name its code.
            self.names.code(&code);
        }
        self.names.frame(code)
    }
}

impl Inspector for Unwinder {
    fn unwind(&mut self, known: &Processes, copies: &[StackCopy]) -> Vec<Stack> {
        let deadline = self.deadline();
        let mut walks: Vec<_> = copies.iter().map(StackWalk::new).collect();
        loop {
            let mut seen = FxHashMap::default();
            for walk in &mut walks {
                let copy = walk.copy;
                let layout = known.view(copy.pid, copy.time).code_layout();
                walk.advance(self.max_frames, |address| {
                    let info = || self.info(known, copy, address);
                    *seen.entry((layout, address)).or_insert_with(info)
                });
            }
            if walks.iter().all(|walk| walk.next.is_none()) || !self.names.wait_until(deadline) {
                return walks.into_iter().map(|walk| walk.frames.into()).collect();
            }
        }
    }

    fn identify(&mut self, pid: Pid, copies: Vec<ObjectCopy>) {
        let deadline = self.deadline();
        self.names.identify(pid, copies);
        // In the next window, the child would keep one of the line's users off its CPU.
        self.names.wait_until(deadline);
    }
}

impl<'a> StackWalk<'a> {
    pub fn new(copy: &'a StackCopy) -> Self {
        let StackCopy { ip, stack_pointer: sp, frame_pointer, link, .. } = *copy;
        let next = Some(FrameRegisters { ip, sp, fp: Some(frame_pointer), link });
        Self { copy, frames: Vec::new(), next }
    }

    /// Unwinds until the stack ends, or until `info` has no answer yet.
    pub fn advance(
        &mut self,
        max_frames: usize,
        mut info: impl FnMut(Address) -> Option<FrameInfo>,
    ) {
        while let Some(registers) = self.next {
            let is_caller = !self.frames.is_empty();
            // A call that never returns may be the last instruction of its function.
            let address = Address(registers.ip.0.wrapping_sub(is_caller.into()));
            let Some(FrameInfo { ends_call, rule }) = info(address) else { return };
            self.next = None;
            if ends_call || !is_caller {
                self.frames.push(registers.ip);
                let rule = rule.filter(|_| self.frames.len() < max_frames);
                self.next = rule.and_then(|rule| self.caller(registers, rule));
            }
        }
    }

    fn caller(&self, own: FrameRegisters, rule: FrameRule) -> Option<FrameRegisters> {
        let base = match rule.base {
            FrameBase::StackPointer => own.sp,
            FrameBase::FramePointer => own.fp?,
        };
        let has_no_frame = |sp| sp == own.sp && rule.return_at.is_none();
        let sp = Some(base.plus(rule.size.cast_unsigned()));
        let sp = sp.filter(|sp| *sp > own.sp || has_no_frame(*sp))?;
        let place = |offset: i64| sp.plus(offset.cast_unsigned());
        // An epilogue's rules still give the place of a register that it has popped.
        let fp = match rule.frame_pointer_at.map(place).filter(|at| *at >= own.sp) {
            Some(at) => self.copy.stack.word(at).map(Address),
            None => own.fp,
        };
        let ip = match rule.return_at {
            Some(at) => self.copy.stack.word(Some(place(at)).filter(|at| *at >= own.sp)?)?,
            None => own.link?.0,
        };
        Some(FrameRegisters { ip: Address(ip & self.copy.code_mask), sp, fp, link: None })
    }
}
