//! One watchpoint window, access by access.

use std::time::Duration;

use c2c_ebpf::recipe::StopCause;
use c2c_model::{
    Armed, Atomicity, CodeContext, Hit, Outcome, Time, WORD_BYTES, Watched, Window, WindowAttempt,
    WindowRequest,
};
use fastrand::Rng;

use crate::counting::Recipes;
use crate::line::{LineRun, Touch};
use crate::machine::{Nanoseconds, SimSetup};
use crate::program::LineId;
use crate::simulation::Simulation;

/// A sleep ends this much late.
const OVERSLEEP: Nanoseconds = 60e3;
/// A thread that has made so many accesses without a trap is only there to take the line away. To
/// save time it then makes one access in so long.
const UNTRAPPED_ACCESSES: u32 = 256;
const THINNED_GAP: Nanoseconds = 200.0;

/// The watchpoints of one thread or CPU.
struct Group {
    watched: Watched,
    armed: Nanoseconds,
    closed: Nanoseconds,
    /// For each word.
    hits_left: Vec<u16>,
}

pub struct Watchpoints<'a> {
    pub sim: &'a Simulation<'a>,
    pub setup: &'a SimSetup,
    pub recipes: &'a mut Recipes,
    pub request: &'a WindowRequest<'a>,
}

impl Watchpoints<'_> {
    /// Also returns when the last watchpoint was closed.
    pub fn watch(mut self, now: Nanoseconds, rng: &mut Rng) -> (WindowAttempt, Nanoseconds) {
        let WindowRequest { places, words, delay, length, .. } = *self.request;
        let (count, each) = (places.len() as f64, self.setup.open_ns * words.len() as f64);
        let opened = now + count * each + delay.as_nanos() as f64;
        let sleep = length.as_nanos() as f64 + OVERSLEEP;
        let woken = opened + count * self.setup.arm_ns + sleep;
        let end = woken + count * each;
        let groups = places.iter().zip(1..).map(|(place, number)| Group {
            watched: place.watched,
            armed: opened + f64::from(number) * self.setup.arm_ns,
            closed: woken + f64::from(number) * each,
            hits_left: vec![place.hit_limit; words.len()],
        });
        let mut groups: Vec<_> = groups.collect();
        let armed = |group: &Group| Armed {
            watched: group.watched,
            time: Time(group.armed as u64),
            hit_limit: group.hits_left[0],
        };
        let mut window = Window {
            armed: groups.iter().map(armed).collect(),
            closed: Time(woken as u64),
            traps: words.iter().map(|word| (*word, 0)).collect(),
            ..Window::default()
        };
        for line in self.lines(opened) {
            let mut run = LineRun::new(self.sim.stage(), line, opened..end, rng.fork());
            let has_writers = self.sim.program.users(line).is_some_and(|it| it.any_writes);
            let mut untrapped = vec![0; run.users()];
            while let Some(touch) = run.touch() {
                let thread = &self.sim.program.threads[touch.thread];
                let places = [Watched::Cpu(thread.cpu), Watched::Thread(thread.tid_in(touch.turn))];
                let group = groups
                    .iter_mut()
                    .find(|it| places.contains(&it.watched) && it.hits_left[0] > 0);
                if group.is_none() && !has_writers {
                    // It can neither trap nor hold up another, so it need not go on.
                    continue;
                }
                let lost = group.map_or(0.0, |group| self.traps(&touch, group, &mut window, rng));
                untrapped[touch.user] = if lost > 0.0 { 0 } else { untrapped[touch.user] + 1 };
                match untrapped[touch.user] {
                    0 => run.resume_from_trap(&touch, lost),
                    1..UNTRAPPED_ACCESSES => run.resume(&touch, 0.0),
                    _ => run.resume(&touch, (THINNED_GAP - touch.stall).max(0.0)),
                }
            }
        }
        window.hits.sort_by_key(|hit| hit.time);
        self.recipes.learn();
        let own_time = Duration::from_nanos((end - now - sleep) as u64);
        (WindowAttempt { window: Ok(window), own_time }, end)
    }

    /// A watchpoint on a CPU sees the address in every process that runs there.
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

    /// Returns the time that an access loses to them. Exclusives trap until they are let through.
    fn traps(
        &mut self,
        touch: &Touch,
        group: &mut Group,
        window: &mut Window,
        rng: &mut Rng,
    ) -> Nanoseconds {
        let op = self.sim.program.threads[touch.thread].accesses[touch.step].step.op;
        let fails = self.setup.exclusives && op.atomicity() != Atomicity::Plain;
        let mut lost = 0.0;
        while self.trap(touch, touch.done + lost, fails, group, window).is_some() {
            lost += self.setup.trap_ns * (0.95 + 0.1 * rng.f64());
            if !fails {
                break;
            }
        }
        lost
    }

    /// Adds an access to the window, if a watchpoint is waiting for it.
    fn trap(
        &mut self,
        touch: &Touch,
        time: Nanoseconds,
        fails: bool,
        group: &mut Group,
        window: &mut Window,
    ) -> Option<()> {
        let size = self.sim.program.topology.line_bytes;
        let word = self.request.words.iter().position(|it| *it == size.word_of(touch.address));
        let word = word.filter(|_| (group.armed..group.closed).contains(&time))?;
        let thread = &self.sim.program.threads[touch.thread];
        let (pid, tid, cpu) = (thread.pid, thread.tid_in(touch.turn), thread.cpu);
        group.hits_left[word] = group.hits_left[word].checked_sub(1)?;
        window.traps[word].1 += 1;

        let access = &thread.accesses[touch.step];
        let has_recipe = self.recipes.has(access.code, StopCause::Trap);
        window.met_new_code |= !has_recipe;
        let in_word = self.request.words[word].in_line(size.line_of(touch.address));
        window.hits.push(Hit {
            time: Time((time + self.setup.trap_ns / 2.0) as u64),
            pid,
            tid,
            cpu,
            code: access.code,
            stack: None,
            returns: None,
            operand: access.operand(if has_recipe { touch.address } else { in_word }),
            exact: has_recipe || access.step.size == WORD_BYTES,
            leads_to: None,
            context: CodeContext {
                outcome: if fails { Outcome::Failed } else { Outcome::Unknown },
                ..access.context()
            },
        });
        Some(())
    }
}
