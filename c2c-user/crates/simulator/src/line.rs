//! Every access to one cache line, in time order.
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
use crate::program::{Access, LineId, SimProgram};
use crate::scenario::{Op, Order};
use crate::timetable::Timetable;

/// Work takes up to this much more or less than its mean, or threads would keep in lockstep.
const JITTER: f64 = 0.2;
/// A sweep's next line has been prefetched, if nobody has used it for this long.
const PREFETCH_LEAD: Nanoseconds = 2000.0;

/// A thread's loop, as long as it now takes.
#[derive(Clone, Default)]
pub struct Pace {
    /// When each access starts and ends, from the start of a round.
    pub accesses: Vec<Range<Nanoseconds>>,
}

impl Pace {
    pub fn round(&self) -> Nanoseconds {
        self.accesses.last().map_or(0.0, |last| last.end)
    }
}

#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub program: &'a SimProgram,
    pub timetable: &'a Timetable,
    pub paces: &'a [Pace],
}

/// One access that has been made.
pub struct Touch {
    pub thread: usize,
    pub turn: u64,
    pub step: usize,
    pub address: Address,
    pub transfer: Option<Transfer>,
    /// How long its thread waited for the line.
    pub stall: Nanoseconds,
    pub done: Nanoseconds,
    /// Its thread's place among the line's users.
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

struct User {
    thread: usize,
    due: Due,
    turn: u64,
    /// When its turn or its stint on the CPU ends.
    until: Nanoseconds,
    /// How far traps have put its turn behind the timetable.
    lag: Nanoseconds,
    /// Until then, its stores join one that is waiting for the line.
    buffered_until: Nanoseconds,
}

pub struct LineRun<'a> {
    stage: Stage<'a>,
    line: Address,
    end: Nanoseconds,
    users: Vec<User>,
    /// By time, whose bits are in the same order as it is.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    coherence: Coherence,
    last_use: Nanoseconds,
    /// The turns that traps have made late, and by how much.
    late_turns: Vec<(u64, Nanoseconds)>,
    rng: Rng,
}

impl<'a> LineRun<'a> {
    pub fn new(stage: Stage<'a>, line: LineId, during: Range<Nanoseconds>, rng: Rng) -> Self {
        let threads = stage.program.users(line).map_or(&[][..], |users| &users.threads);
        let user = |&thread| User {
            thread,
            due: Due::default(),
            turn: 0,
            until: 0.0,
            lag: 0.0,
            buffered_until: 0.0,
        };
        let mut run = Self {
            stage,
            line: line.address,
            end: during.end,
            users: threads.iter().map(user).collect(),
            queue: BinaryHeap::new(),
            coherence: Coherence::new(stage.program.topology),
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
    pub fn touch(&mut self) -> Option<Touch> {
        let index = self.next_user()?;
        let user = &mut self.users[index];
        let Due { time, step, address, .. } = user.due;
        let thread = &self.stage.program.threads[user.thread];
        let access = &thread.accesses[step];
        let op = access.step.op;
        let offset = (address.0 - self.line.0) as u8;
        let transfer = match op {
            Op::Store if time < user.buffered_until => None,
            _ => self
                .coherence
                .access(time, LineRequest { cpu: thread.cpu, offset, writes: op.kind().writes() }),
        };
        let sweeps = access.step.walk.is_some_and(|walk| walk.order == Order::Sweep);
        let is_prefetched = sweeps && time - self.last_use > PREFETCH_LEAD;
        self.last_use = time;
        let mut stall = 0.0;
        match transfer {
            Some(transfer) if op == Op::Store => user.buffered_until = transfer.arrival,
            Some(_) if is_prefetched => self.coherence.settle(),
            Some(transfer) => stall = transfer.arrival - time,
            None => {}
        }
        let done = time + stall + access.hit;
        Some(Touch {
            thread: user.thread,
            turn: user.turn,
            step,
            address,
            transfer,
            stall,
            done,
            user: index,
        })
    }

    /// Lets the thread of an access go on after a trap. Its turn ends so much later.
    pub fn resume_from_trap(&mut self, touch: &Touch, trap: Nanoseconds) {
        let user = &mut self.users[touch.user];
        if self.stage.program.threads[user.thread].turn.is_some() {
            (user.lag, user.until) = (user.lag + trap, user.until + trap);
            self.late_turns.push((user.turn, user.lag));
        }
        self.resume(touch, trap);
    }

    /// Lets the thread of an access go on, after a delay.
    pub fn resume(&mut self, touch: &Touch, delay: Nanoseconds) {
        let (index, time) = (touch.user, touch.done + delay);
        let User { thread, due, until, .. } = self.users[index];
        let in_round = self.stage.paces[thread].accesses[due.step].end;
        if !self.plan(index, time, due.round, in_round) {
            self.enter(index, until.max(time));
        }
    }

    /// A turn starts only when the one before it has ended, however late.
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

    /// Finds a thread's first access from `time` on, in whichever turn and stint that is.
    fn enter(&mut self, index: usize, time: Nanoseconds) {
        let User { thread, lag, .. } = self.users[index];
        // On the timetable's clock. Rounding must not lead back into a turn that has ended.
        let mut time = (time - lag).ceil();
        let round = self.stage.paces[thread].round();
        while let Some(stint) =
            self.stage.timetable.next_stint(thread, time).filter(|it| it.start + lag < self.end)
        {
            let (turn, lasts) = self.stage.program.threads[thread].turn_at(stint.start);
            if stint.start >= lasts.end {
                time = lasts.end + self.stage.program.threads[thread].wait;
                continue;
            }
            time = stint.end.min(lasts.end);
            (self.users[index].turn, self.users[index].until) = (turn, time + lag);
            let rounds = (stint.start - lasts.start) / round;
            let in_round = self.rng.f64() * round;
            if self.plan(index, stint.start + lag, rounds as u64, in_round) {
                return;
            }
        }
    }

    /// Queues the next access of a thread that is so far into a round at `time`. Returns whether
    /// there is one before its turn or its stint ends.
    fn plan(&mut self, index: usize, time: Nanoseconds, round: u64, in_round: Nanoseconds) -> bool {
        let User { thread, turn, until, .. } = self.users[index];
        let Stage { program, paces, .. } = self.stage;
        let pace = &paces[thread];
        let mut first: Option<Due> = None;
        for (step, (access, when)) in
            program.threads[thread].accesses.iter().zip(&pace.accesses).enumerate()
        {
            let earliest = round + u64::from(when.start < in_round);
            let Some((next, element)) = self.next_round(access, turn, earliest) else { continue };
            let gap = (next - round) as f64 * pace.round() + when.start - in_round;
            let jitter =
                JITTER * (2.0 * self.rng.f64() - 1.0) * gap.min(f64::from(access.step.work_ns));
            let due = Due {
                time: time + gap + jitter,
                round: next,
                step,
                address: access.address(turn, element),
            };
            first = first.filter(|it| (it.round, it.step) < (next, step)).or(Some(due));
        }
        let Some(due) = first.filter(|due| due.time < until.min(self.end)) else { return false };
        self.users[index].due = due;
        self.queue.push(Reverse((due.time.to_bits(), index)));
        true
    }

    /// The first round, from `earliest` on, in which an access is to this line, and its element.
    fn next_round(&mut self, access: &Access, turn: u64, earliest: u64) -> Option<(u64, u64)> {
        let (start, count) = (access.address(turn, 0).0, access.elements());
        let first_from =
            |address: u64| address.saturating_sub(start).div_ceil(access.stride()).min(count);
        let end = self.line.0 + self.stage.program.topology.line_bytes.bytes();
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
