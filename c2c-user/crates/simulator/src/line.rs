//! Simulates every access to one cache line, in time order.
//!
//! Only this line is simulated access by access. Between two of its accesses to it, a thread is
//! away for as long as the rest of its loop takes on average.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use c2c_model::Address;
use fastrand::Rng;

use crate::coherence::{Coherence, LineRequest, Transfer};
use crate::machine::Nanoseconds;
use crate::program::{LineId, SimProgram, ThreadStep};
use crate::scenario::{Order, StepOp};
use crate::timetable::Timetable;

/// Work takes up to this much more or less than its mean, or threads would keep in lockstep.
const JITTER: f64 = 0.2;
/// A sweep's next line has been prefetched, if nobody has used it for this long.
const PREFETCH_LEAD: Nanoseconds = 2000.0;

/// The timing of one round of a thread's loop, at the present cost of its accesses.
#[derive(Clone, Default)]
pub struct LoopTiming {
    /// When each access starts and ends, from the start of a round.
    pub accesses: Vec<Range<Nanoseconds>>,
}

impl LoopTiming {
    pub fn round(&self) -> Nanoseconds {
        self.accesses.last().map_or(0.0, |last| last.end)
    }
}

/// What the simulation of one line needs to know about all the threads.
#[derive(Clone, Copy)]
pub struct AllThreads<'a> {
    pub program: &'a SimProgram,
    pub timetable: &'a Timetable,
    pub timings: &'a [LoopTiming],
}

/// One access that has been made.
pub struct SimAccess {
    pub thread: usize,
    pub turn: u64,
    pub step: usize,
    pub address: Address,
    pub transfer: Option<Transfer>,
    /// How long its thread waited for the line.
    pub stall: Nanoseconds,
    pub done: Nanoseconds,
    /// The index of its thread among those that share the line.
    pub user: usize,
}

/// A thread's next access to the line.
#[derive(Clone, Copy, Default)]
struct Due {
    time: Nanoseconds,
    round: u64,
    step: usize,
    address: Address,
}

/// The state of one thread that uses the line.
#[derive(Default)]
struct LineThread {
    thread: usize,
    due: Due,
    turn: u64,
    /// The time at which its turn or its time slice ends.
    until: Nanoseconds,
    /// How far traps have put its turn behind the timetable.
    lag: Nanoseconds,
    /// Until this time, its stores join one that is waiting for the line.
    buffered_until: Nanoseconds,
}

/// A simulation of one line over a stretch of time.
pub struct LineRun<'a> {
    all: AllThreads<'a>,
    line: Address,
    end: Nanoseconds,
    users: Vec<LineThread>,
    /// The threads, by the time of their next access. A positive float's bits sort as it does.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    coherence: Coherence,
    last_use: Nanoseconds,
    /// The turns that traps have made late, and by how much.
    late_turns: Vec<(u64, Nanoseconds)>,
    rng: Rng,
}

impl<'a> LineRun<'a> {
    pub fn new(all: AllThreads<'a>, line: LineId, during: Range<Nanoseconds>, rng: Rng) -> Self {
        let threads = all.program.users(line).map_or(&[][..], |users| &users.threads);
        let user = |&thread| LineThread { thread, ..LineThread::default() };
        let mut run = Self {
            all,
            line: line.address,
            end: during.end,
            users: threads.iter().map(user).collect(),
            queue: BinaryHeap::new(),
            coherence: Coherence::new(all.program.topology),
            last_use: 0.0,
            late_turns: Vec::new(),
            rng,
        };
        (0..threads.len()).for_each(|user| run.enter(user, during.start));
        run
    }

    pub fn users(&self) -> usize {
        self.users.len()
    }

    /// Makes the next access. Its thread then stands still until [`Self::resume`].
    pub fn next_access(&mut self) -> Option<SimAccess> {
        let index = self.next_user()?;
        let user = &mut self.users[index];
        let Due { time, step, address, .. } = user.due;
        let thread = &self.all.program.threads[user.thread];
        let access = &thread.accesses[step];
        let op = access.step.op;
        let offset = (address.0 - self.line.0) as u8;
        let request = LineRequest { cpu: thread.cpu, offset, writes: op.kind().writes() };
        let is_buffered = op == StepOp::Store && time < user.buffered_until;
        let transfer = if is_buffered { None } else { self.coherence.access(time, request) };
        let is_prefetched = access.sweeps() && time - self.last_use > PREFETCH_LEAD;
        self.last_use = time;
        let mut stall = 0.0;
        match transfer {
            Some(transfer) if op == StepOp::Store => user.buffered_until = transfer.arrival,
            Some(_) if is_prefetched => self.coherence.settle(),
            Some(transfer) => stall = transfer.arrival - time,
            None => {}
        }
        let done = time + stall + access.hit;
        let LineThread { thread, turn, .. } = *user;
        Some(SimAccess { thread, turn, step, address, transfer, stall, done, user: index })
    }

    /// Lets the thread of an access go on after a trap. Its turn ends later by the trap's length.
    pub fn resume_from_trap(&mut self, made: &SimAccess, trap: Nanoseconds) {
        let user = &mut self.users[made.user];
        if self.all.program.threads[user.thread].turn.is_some() {
            (user.lag, user.until) = (user.lag + trap, user.until + trap);
            self.late_turns.push((user.turn, user.lag));
        }
        self.resume(made, trap);
    }

    /// Lets the thread of an access go on, after a delay.
    pub fn resume(&mut self, made: &SimAccess, delay: Nanoseconds) {
        let (index, time) = (made.user, made.done + delay);
        let LineThread { thread, due, until, .. } = self.users[index];
        let in_round = self.all.timings[thread].accesses[due.step].end;
        if !self.plan(index, time, due.round, in_round) {
            self.enter(index, until.max(time));
        }
    }

    /// Returns the thread whose access is next. A turn starts only when the one before it has
    /// ended, however late.
    fn next_user(&mut self) -> Option<usize> {
        loop {
            let Reverse((_, index)) = self.queue.pop()?;
            let user = &mut self.users[index];
            let earlier = self.late_turns.iter().filter(|(turn, _)| *turn < user.turn);
            let lag = earlier.map(|(_, lag)| *lag).fold(user.lag, f64::max);
            if lag == user.lag {
                return Some(index);
            }
            let wait = lag - std::mem::replace(&mut user.lag, lag);
            (user.due.time, user.until) = (user.due.time + wait, user.until + wait);
            self.queue.push(Reverse((user.due.time.to_bits(), index)));
        }
    }

    /// Finds a thread's first access from `time` on, in whichever turn and time slice that is.
    fn enter(&mut self, index: usize, time: Nanoseconds) {
        let LineThread { thread, lag, .. } = self.users[index];
        // This is on the timetable's clock. Rounding must not lead back into a turn that has ended.
        let mut time = (time - lag).ceil();
        let round = self.all.timings[thread].round();
        while let Some(slice) =
            self.all.timetable.next_slice(thread, time).filter(|it| it.start + lag < self.end)
        {
            let (turn, lasts) = self.all.program.threads[thread].turn_at(slice.start);
            if slice.start >= lasts.end {
                time = lasts.end + self.all.program.threads[thread].wait;
                continue;
            }
            time = slice.end.min(lasts.end);
            (self.users[index].turn, self.users[index].until) = (turn, time + lag);
            let rounds = (slice.start - lasts.start) / round;
            let in_round = self.rng.f64() * round;
            if self.plan(index, slice.start + lag, rounds as u64, in_round) {
                return;
            }
        }
    }

    /// Queues the next access of a thread that is `in_round` into a round at `time`. Returns
    /// whether there is one before its turn or its time slice ends.
    fn plan(&mut self, index: usize, time: Nanoseconds, round: u64, in_round: Nanoseconds) -> bool {
        let LineThread { thread, turn, until, .. } = self.users[index];
        let AllThreads { program, timings, .. } = self.all;
        let timing = &timings[thread];
        let mut first: Option<Due> = None;
        let steps = program.threads[thread].accesses.iter().zip(&timing.accesses);
        for (step, (access, when)) in steps.enumerate() {
            let earliest = round + u64::from(when.start < in_round);
            let Some((next, element)) = self.next_round(access, turn, earliest) else { continue };
            let gap = (next - round) as f64 * timing.round() + when.start - in_round;
            let jitter =
                JITTER * (2.0 * self.rng.f64() - 1.0) * gap.min(f64::from(access.step.work_ns));
            let address = access.address(turn, element);
            let due = Due { time: time + gap + jitter, round: next, step, address };
            first = first.filter(|it| (it.round, it.step) < (next, step)).or(Some(due));
        }
        let Some(due) = first.filter(|due| due.time < until.min(self.end)) else { return false };
        self.users[index].due = due;
        self.queue.push(Reverse((due.time.to_bits(), index)));
        true
    }

    /// Returns the first round from `earliest` on in which an access is to this line, and the array
    /// element that it then takes.
    fn next_round(&mut self, access: &ThreadStep, turn: u64, earliest: u64) -> Option<(u64, u64)> {
        let (start, count) = (access.address(turn, 0).0, access.elements());
        let first_from =
            |address: u64| address.saturating_sub(start).div_ceil(access.stride()).min(count);
        let end = self.line.0 + self.all.program.topology.line_bytes.bytes();
        let here = Some(first_from(self.line.0)..first_from(end)).filter(|it| !it.is_empty())?;
        Some(match access.step.walk.map(|walk| walk.order) {
            None => (earliest, 0),
            Some(Order::Sweep) if here.contains(&(earliest % count)) => {
                (earliest, earliest % count)
            }
            Some(Order::Sweep) => {
                (earliest + (here.start + count - earliest % count) % count, here.start)
            }
            Some(Order::Random) => {
                let elsewhere = 1.0 - (here.end - here.start) as f64 / count as f64;
                let misses = (1.0 - self.rng.f64()).ln() / elsewhere.ln();
                (earliest + misses as u64, self.rng.u64(here))
            }
        })
    }
}
