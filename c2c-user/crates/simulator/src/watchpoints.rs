//! Simulates one watchpoint window, access by access.

use std::time::Duration;

use c2c_ebpf::recipe::StopCause;
use c2c_model::{
    Armed, CodeContext, Hit, Outcome, Time, WORD_BYTES, Watched, Window, WindowAttempt,
    WindowRequest,
};
use fastrand::Rng;

use crate::counting::KnownRecipes;
use crate::line::{LineRun, SimAccess};
use crate::machine::{Nanoseconds, SimSetup};
use crate::program::LineId;
use crate::simulation::Simulation;

/// A sleep ends this much too late.
const OVERSLEEP: Nanoseconds = 60e3;
/// A thread that has made this many accesses without a trap matters only in that it takes the line
/// away. To save time, it then makes only one access in each `THINNED_GAP`.
const UNTRAPPED_ACCESSES: u32 = 256;
const THINNED_GAP: Nanoseconds = 200.0;

/// The watchpoints of one thread or CPU.
struct WatchGroup {
    watched: Watched,
    armed: Nanoseconds,
    closed: Nanoseconds,
    /// The hits that each word's watchpoint may still take.
    hits_left: Vec<u16>,
}

/// The simulation of one requested window.
pub struct WindowRun<'a> {
    pub sim: &'a Simulation<'a>,
    pub setup: &'a SimSetup,
    pub recipes: &'a mut KnownRecipes,
    pub request: &'a WindowRequest<'a>,
    pub rng: &'a mut Rng,
    /// The window so far. It starts empty.
    pub window: Window,
}

impl WindowRun<'_> {
    /// Runs the window. Returns it, and the time at which its last watchpoint was closed.
    pub fn watch(mut self, now: Nanoseconds) -> (WindowAttempt, Nanoseconds) {
        let WindowRequest { places, words, delay, length, .. } = *self.request;
        let (count, each) = (places.len() as f64, self.setup.open_ns * words.len() as f64);
        let opened = now + count * each + delay.as_nanos() as f64;
        let sleep = length.as_nanos() as f64 + OVERSLEEP;
        let woken = opened + count * self.setup.arm_ns + sleep;
        let end = woken + count * each;
        let groups = places.iter().zip(1..).map(|(place, number)| WatchGroup {
            watched: place.watched,
            armed: opened + f64::from(number) * self.setup.arm_ns,
            closed: woken + f64::from(number) * each,
            hits_left: vec![place.hit_limit; words.len()],
        });
        let mut groups: Vec<_> = groups.collect();
        let armed = |group: &WatchGroup| Armed {
            watched: group.watched,
            time: Time(group.armed as u64),
            hit_limit: group.hits_left[0],
        };
        self.window.armed = groups.iter().map(armed).collect();
        self.window.closed = Time(woken as u64);
        self.window.traps = words.iter().map(|word| (*word, 0)).collect();
        for line in self.lines(opened) {
            let mut run = LineRun::new(self.sim.all_threads(), line, opened..end, self.rng.fork());
            let has_writers = self.sim.program.users(line).is_some_and(|it| it.any_writes);
            let mut untrapped = vec![0; run.users()];
            while let Some(made) = run.next_access() {
                let thread = &self.sim.program.threads[made.thread];
                let places = [Watched::Cpu(thread.cpu), Watched::Thread(thread.tid_in(made.turn))];
                let is_live =
                    |it: &&mut WatchGroup| places.contains(&it.watched) && it.hits_left[0] > 0;
                let group = groups.iter_mut().find(is_live);
                if group.is_none() && !has_writers {
                    // It can neither trap nor hold up another, so it need not go on.
                    continue;
                }
                let lost = group.map_or(0.0, |group| self.traps(&made, group));
                untrapped[made.user] = if lost > 0.0 { 0 } else { untrapped[made.user] + 1 };
                match untrapped[made.user] {
                    0 => run.resume_from_trap(&made, lost),
                    1..UNTRAPPED_ACCESSES => run.resume(&made, 0.0),
                    _ => run.resume(&made, (THINNED_GAP - made.stall).max(0.0)),
                }
            }
        }
        self.window.hits.sort_by_key(|hit| hit.time);
        self.recipes.learn();
        let own_time = Duration::from_nanos((end - now - sleep) as u64);
        (WindowAttempt { window: Ok(self.window), own_time }, end)
    }

    /// Returns the lines that are watched. A watchpoint on a CPU sees the address in every process
    /// that runs there.
    fn lines(&self, time: Nanoseconds) -> Vec<LineId> {
        let mut lines = Vec::new();
        for place in self.request.places {
            let threads = self.sim.program.threads.iter().filter(|thread| match place.watched {
                Watched::Cpu(cpu) => thread.cpu == cpu,
                Watched::Thread(tid) => thread.tid_at(time) == tid,
            });
            for line in threads.map(|thread| LineId { pid: thread.pid, address: place.line }) {
                if !lines.contains(&line) {
                    lines.push(line);
                }
            }
        }
        lines
    }

    /// Records an access's traps, and returns the time that it loses to them. A pair of exclusives
    /// traps again and again, until the hits are used up.
    fn traps(&mut self, made: &SimAccess, group: &mut WatchGroup) -> Nanoseconds {
        let op = self.sim.program.threads[made.thread].accesses[made.step].step.op;
        let fails = self.setup.exclusives && op.is_atomic();
        let mut lost = 0.0;
        while self.trap(made, made.done + lost, fails, group).is_some() {
            lost += self.setup.trap_ns * (0.95 + 0.1 * self.rng.f64());
            if !fails {
                break;
            }
        }
        lost
    }

    /// Adds an access to the window, if a watchpoint is waiting for it.
    fn trap(
        &mut self,
        made: &SimAccess,
        time: Nanoseconds,
        fails: bool,
        group: &mut WatchGroup,
    ) -> Option<()> {
        let size = self.sim.program.topology.line_bytes;
        let word = self.request.words.iter().position(|it| *it == size.word_of(made.address));
        let word = word.filter(|_| (group.armed..group.closed).contains(&time))?;
        let thread = &self.sim.program.threads[made.thread];
        let (pid, tid, cpu) = (thread.pid, thread.tid_in(made.turn), thread.cpu);
        group.hits_left[word] = group.hits_left[word].checked_sub(1)?;
        self.window.traps[word].1 += 1;

        let access = &thread.accesses[made.step];
        let has_recipe = self.recipes.has(access.code, StopCause::Trap);
        self.window.met_new_code |= !has_recipe;
        let in_word = self.request.words[word].in_line(size.line_of(made.address));
        let outcome = if fails { Outcome::Failed } else { Outcome::Unknown };
        self.window.hits.push(Hit {
            time: Time((time + self.setup.trap_ns / 2.0) as u64),
            pid,
            tid,
            cpu,
            code: access.code,
            stack: None,
            returns: None,
            operand: access.operand(if has_recipe { made.address } else { in_word }),
            exact: has_recipe || access.step.size == WORD_BYTES,
            leads_to: None,
            // Each step has a loop of work before it, so none runs straight on into the next.
            context: CodeContext { outcome, sweeps: access.sweeps(), straight_bytes: 0 },
        });
        Some(())
    }
}
