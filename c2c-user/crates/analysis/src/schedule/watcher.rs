//! Follows up a suspect line with watchpoint windows.

use std::time::Duration;

use anyhow::Result;
use c2c_model::{
    ByteSet, LiveSource, MAX_HITS, MIN_HITS, Time, USUAL_WATCHPOINTS, Visit, WINDOW, WatchError,
    WatchPlace, Window, WindowRequest, Word,
};

use super::budget::WindowBudget;
use super::plan::VisitPlan;
use crate::profile::Profile;

/// The length of a window on a line that is accessed too seldom for a [`WINDOW`]. It is the hits
/// that cost, and not the time.
const LONG_WINDOW: Duration = Duration::from_millis(40);
/// A thread that waits at a barrier for one that we displaced is out of the window. After this long
/// they run side by side again.
const CATCHING_UP: Duration = Duration::from_millis(2);
/// This many hits on each word show who uses it.
const SCOUTING_HITS: u16 = 2;
/// A thread stays in view for at least this long, until one that we displaced is back. So quick
/// traps get more than [`MIN_HITS`].
const MIN_VIEW: Duration = Duration::from_micros(75);
/// However slow the arming, the traps on the usual four words together take under a millisecond.
/// More words share that time.
const MAX_VIEW: Duration = Duration::from_micros(225);

/// Opens the windows of each visit, and keeps count of their cost and their failures.
pub struct Watcher {
    pub budget: WindowBudget,
    /// How long it took to arm each further place, the last time.
    arming: Duration,
    attempts: u64,
    failures: u64,
    last_refusal: Option<WatchError>,
}

/// One visit, under way.
struct OpenVisit<'a, S> {
    watcher: &'a mut Watcher,
    source: &'a mut S,
    profile: &'a Profile,
    plan: &'a VisitPlan,
    busy_cpus: usize,
    /// How many debug registers to use. It falls once a debugger is found to hold some.
    registers: usize,
    /// The pause before each window that measures. It is zero until threads have been seen to use
    /// up their hits one after another.
    delay: Duration,
    windows: Vec<Window>,
}

/// Why a window is opened.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// It shows whether anyone else uses the line, at next to no cost if nobody does.
    Scout,
    /// It counts the transfers, for up to this long.
    Measure(Duration),
}

/// Why a visit ended early.
enum Abort {
    Refused(WatchError),
    Failed(anyhow::Error),
}

impl Watcher {
    pub fn new(now: Time) -> Self {
        let (budget, arming) = (WindowBudget::new(now), Duration::ZERO);
        Self { budget, arming, attempts: 0, failures: 0, last_refusal: None }
    }

    /// Carries out a plan. Returns `None` if the debug registers cannot be had.
    pub fn visit(
        &mut self,
        plan: &VisitPlan,
        profile: &Profile,
        busy_cpus: usize,
        source: &mut impl LiveSource,
    ) -> Result<Option<Visit>> {
        let VisitPlan { sample, address, activity, ref places, watchpoints, .. } = *plan;
        let time = source.now();
        let (registers, delay, windows) = (watchpoints, Duration::ZERO, Vec::new());
        let mut open = OpenVisit {
            watcher: self,
            source,
            profile,
            plan,
            busy_cpus,
            registers,
            delay,
            windows,
        };
        if !places.chosen.is_empty() {
            open.watcher.attempts += 1;
            match open.run() {
                Ok(()) => {}
                Err(Abort::Failed(error)) => return Err(error),
                Err(Abort::Refused(refusal)) => {
                    (self.failures, self.last_refusal) = (self.failures + 1, Some(refusal));
                    return Ok(None);
                }
            }
        }
        let (pid, code, windows) = (sample.pid, sample.code, open.windows);
        let is_telling = windows.is_empty() || plan.expected.is_met_by(&windows);
        let coverage = if is_telling { places.coverage } else { 0.0 };
        Ok(Some(Visit { time, pid, code, address, windows, coverage, activity }))
    }

    pub fn ever_worked(&self) -> bool {
        self.attempts == 0 || self.failures < self.attempts
    }

    /// Returns what to tell the user, if failures were more than a passing clash.
    pub fn trouble(&self) -> Option<String> {
        let refusal = self.last_refusal.as_ref().filter(|_| self.failures * 4 >= self.attempts)?;
        let cause = match refusal {
            WatchError::RegistersTaken => {
                "the debug registers are taken; detach the debugger or profiler that holds them"
            }
            WatchError::TooManyFiles => "too many files are open; raise `ulimit -n`",
            WatchError::Other(error) => &format!("{error}; see `c2c-live doctor`"),
        };
        Some(format!(
            "{} of {} watchpoint windows could not be opened: {cause}. Lines may stay unconfirmed, \
             and a writer that never stalls may go unseen.",
            self.failures, self.attempts
        ))
    }
}

impl<S: LiveSource> OpenVisit<'_, S> {
    fn run(&mut self) -> Result<(), Abort> {
        let VisitPlan { words, places, is_spread, lies_ahead, .. } = self.plan;
        if *lies_ahead {
            return self.measure(words, LONG_WINDOW).map(drop);
        }
        if places.has_partner && !is_spread && self.measure(words, WINDOW)? {
            return Ok(());
        }
        // The registers cover only part of a line, so its words take turns.
        let mut seen = if self.windows.is_empty() { 0 } else { self.registers };
        while let Some(unseen @ [_, ..]) = words.get(seen..) {
            let window = self.watch(unseen, Purpose::Scout)?;
            let others = window.hits.iter().filter(|hit| hit.tid != self.plan.sample.tid);
            let size = self.profile.line_size();
            let by_others: ByteSet =
                others.map(|hit| size.word_of(hit.operand.address).into()).collect();
            let is_seldom_touched =
                *is_spread && seen == 0 && !is_busy(&window, self.scaled(WINDOW));
            seen += self.registers;
            self.windows.push(window);

            let mut words = words.clone();
            words[1..].sort_by_key(|word| !by_others.overlaps((*word).into()));
            let is_shared = !by_others.is_empty();
            if is_shared && !is_seldom_touched && self.measure(&words, WINDOW)? {
                break;
            }
            if is_seldom_touched || is_shared && *is_spread {
                return self.measure(&words, LONG_WINDOW).map(drop);
            }
        }
        Ok(())
    }

    /// Opens a window that measures, and returns whether it saw enough transfers to confirm the
    /// line.
    fn measure(&mut self, words: &[Word], length: Duration) -> Result<bool, Abort> {
        let mut window = self.watch(words, Purpose::Measure(length))?;
        if is_inexact(&window) && !self.plan.lies_ahead {
            window = self.watch(words, Purpose::Measure(length))?;
        }
        let VisitPlan { sample, address, .. } = self.plan;
        let (processes, watched) = (self.profile.processes(), &self.profile.watched);
        let trace =
            watched.trace(&window, processes.line(sample.pid, *address, sample.time), processes);
        let confirms = watched.transfers(&trace).confirm();
        let is_in_doubt = !confirms && trace.serial_wait.is_some();
        self.windows.push(window);
        if is_in_doubt && self.delay.is_zero() {
            self.delay = CATCHING_UP;
            return self.measure(words, length);
        }
        Ok(confirms)
    }

    /// Watches as many of the words as there are registers for.
    fn watch(&mut self, words: &[Word], purpose: Purpose) -> Result<Window, Abort> {
        let places = self.places(purpose);
        let [delay, length] = match purpose {
            Purpose::Scout => [Duration::ZERO, WINDOW],
            Purpose::Measure(length) => [self.delay, length],
        }
        .map(|time| self.scaled(time));
        loop {
            let words = &words[..words.len().min(self.registers)];
            let measures = purpose != Purpose::Scout;
            let request = WindowRequest { places: &places, words, delay, length, measures };
            let attempt =
                self.source.watch(&request, self.profile.processes()).map_err(Abort::Failed)?;
            self.watcher.budget.charge_own_time(attempt.own_time, self.busy_cpus);
            match attempt.window {
                Ok(window) => {
                    let Window { traps, hits, armed, .. } = &window;
                    let (address, count) = (self.plan.address, hits.len());
                    log::debug!("window of {length:?} on {address}, {traps:?}: {count} hits");
                    let trap = self.profile.watched.trap.in_window(&window);
                    self.watcher.budget.charge_traps(&window, trap);
                    if let [first, .., last] = armed[..] {
                        self.watcher.arming =
                            last.time.since(first.time) / (armed.len() as u32 - 1);
                    }
                    return Ok(window);
                }
                Err(WatchError::RegistersTaken) if words.len() > 2 => {
                    self.registers = words.len() - 1
                }
                Err(refusal) => return Err(Abort::Refused(refusal)),
            }
        }
    }

    /// Lengthens a time for a machine with slow traps.
    fn scaled(&self, time: Duration) -> Duration {
        time.mul_f64(self.profile.watched.trap.slowdown()).min(LONG_WINDOW)
    }

    /// Returns the places with their limits of hits. One that is armed early also gets the hits
    /// that it will take while the others are armed.
    fn places(&self, purpose: Purpose) -> Vec<WatchPlace> {
        let chosen = &self.plan.places.chosen;
        let words = self.registers.max(USUAL_WATCHPOINTS);
        let hit_limit = |later: usize| {
            let longest = MAX_VIEW * USUAL_WATCHPOINTS as u32 / words as u32;
            let view = (MIN_VIEW + self.watcher.arming * later as u32).min(longest);
            let hits = view.div_duration_f64(self.profile.watched.trap.usual) as u16;
            match purpose {
                Purpose::Scout => SCOUTING_HITS,
                Purpose::Measure(LONG_WINDOW) => MIN_HITS,
                Purpose::Measure(_) => hits.clamp(MIN_HITS, MAX_HITS),
            }
        };
        let places = chosen.iter().zip((0..chosen.len()).rev());
        places.map(|(place, later)| WatchPlace { hit_limit: hit_limit(later), ..*place }).collect()
    }
}

/// Returns whether a scouting window got all the hits that it allowed on the sampled word, at once.
fn is_busy(window: &Window, length: Duration) -> bool {
    let last = window.hits.last().zip(window.armed.first());
    window.traps.first().is_some_and(|(_, traps)| *traps >= SCOUTING_HITS.into())
        && last.is_some_and(|(hit, armed)| hit.time.since(armed.time) < length / 4)
}

/// Returns whether many hits lack their bytes only because their code was new, which it no longer
/// is.
fn is_inexact(window: &Window) -> bool {
    window.met_new_code
        && window.hits.iter().filter(|hit| !hit.exact).count() * 8 > window.hits.len()
}
