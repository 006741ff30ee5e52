//! Follows up a suspect line with watchpoint windows.

use std::time::Duration;

use anyhow::Result;
use c2c_model::{
    ByteSet, LiveSource, MAX_HITS, MIN_HITS, Time, USUAL_WATCHPOINTS, Visit, WINDOW, WatchError,
    WatchPlace, Window, WindowRequest, Word,
};

use super::budget::Budget;
use super::suspect::Suspect;
use crate::profile::Profile;

/// For a line that is touched too seldom for a [`WINDOW`]. It is the hits that cost, and not the
/// time.
const LONG_WINDOW: Duration = Duration::from_millis(40);
/// A thread that waits at a barrier for one that we displaced is out of the window. After this long
/// they run side by side again.
const CATCHING_UP: Duration = Duration::from_millis(2);
/// The hits on each word that show who uses it.
const SCOUTING_HITS: u16 = 2;
/// Quick traps get more than [`MIN_HITS`], so that a thread stays in view until one that we
/// displaced is back.
const MIN_VIEW: Duration = Duration::from_micros(75);
/// However slow the arming, the traps on the usual four words together take under a millisecond.
/// More words share that time.
const LONGEST_VIEW: Duration = Duration::from_micros(225);

pub struct Visitor {
    pub budget: Budget,
    /// How long it took to arm each further place, the last time.
    arming: Duration,
    attempts: u64,
    failures: u64,
    last_refusal: Option<WatchError>,
}

/// One visit, under way.
struct Call<'a, S> {
    visitor: &'a mut Visitor,
    source: &'a mut S,
    profile: &'a Profile,
    suspect: &'a Suspect,
    busy_cpus: usize,
    /// Fewer than all, once a debugger is found to hold some.
    registers: usize,
    /// Before each window that measures, once one has been a relay.
    delay: Duration,
    windows: Vec<Window>,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// To see whether anyone else uses the line, at next to no cost if nobody does.
    Scout,
    Measure(Duration),
}

/// Why a visit ended early.
enum Stop {
    Refused(WatchError),
    Failed(anyhow::Error),
}

impl Visitor {
    pub fn new(now: Time) -> Self {
        let (budget, arming) = (Budget::new(now), Duration::ZERO);
        Self { budget, arming, attempts: 0, failures: 0, last_refusal: None }
    }

    /// `None` if the debug registers cannot be had.
    pub fn visit(
        &mut self,
        suspect: &Suspect,
        profile: &Profile,
        busy_cpus: usize,
        source: &mut impl LiveSource,
    ) -> Result<Option<Visit>> {
        let Suspect { sample, address, activity, ref places, watchpoints, .. } = *suspect;
        let time = source.now();
        let (registers, delay, windows) = (watchpoints, Duration::ZERO, Vec::new());
        let mut call =
            Call { visitor: self, source, profile, suspect, busy_cpus, registers, delay, windows };
        if !places.chosen.is_empty() {
            call.visitor.attempts += 1;
            match call.run() {
                Ok(()) => {}
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::Refused(refusal)) => {
                    (self.failures, self.last_refusal) = (self.failures + 1, Some(refusal));
                    return Ok(None);
                }
            }
        }
        let (pid, code, windows) = (sample.pid, sample.code, call.windows);
        let is_telling = windows.is_empty() || suspect.expected.is_met_by(&windows);
        let coverage = if is_telling { places.coverage } else { 0.0 };
        Ok(Some(Visit { time, pid, code, address, windows, coverage, activity }))
    }

    pub fn ever_worked(&self) -> bool {
        self.attempts == 0 || self.failures < self.attempts
    }

    /// What to tell the user, if failures were more than a passing clash.
    pub fn trouble(&self) -> Option<String> {
        let cause =
            match self.last_refusal.as_ref().filter(|_| self.failures * 4 >= self.attempts)? {
                WatchError::RegistersTaken => {
                    "the debug registers are taken; detach the debugger or profiler that holds them"
                        .into()
                }
                WatchError::TooManyFiles => "too many files are open; raise `ulimit -n`".into(),
                WatchError::Other(error) => format!("{error}; see `c2c-live doctor`"),
            };
        Some(format!(
            "{} of {} watchpoint windows could not be opened: {cause}. Lines may stay unconfirmed, \
             and a writer that never stalls may go unseen.",
            self.failures, self.attempts
        ))
    }
}

impl<S: LiveSource> Call<'_, S> {
    fn run(&mut self) -> Result<(), Stop> {
        let Suspect { words, places, is_spread, lies_ahead, .. } = self.suspect;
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
            let others = window.hits.iter().filter(|hit| hit.tid != self.suspect.sample.tid);
            let size = self.profile.line_size();
            let by_others: ByteSet =
                others.map(|hit| size.word_of(hit.operand.address).into()).collect();
            let is_seldom_touched =
                *is_spread && seen == 0 && !is_busy(&window, self.stretched(WINDOW));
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

    /// Returns whether the line changed hands often enough to confirm it.
    fn measure(&mut self, words: &[Word], length: Duration) -> Result<bool, Stop> {
        let mut window = self.watch(words, Purpose::Measure(length))?;
        if is_blurred(&window) && !self.suspect.lies_ahead {
            window = self.watch(words, Purpose::Measure(length))?;
        }
        let Suspect { sample, address, .. } = self.suspect;
        let (processes, watched) = (self.profile.processes(), &self.profile.watched);
        let trace =
            watched.trace(&window, processes.line(sample.pid, *address, sample.time), processes);
        let confirms = watched.transfers(&trace).confirm();
        let is_in_doubt = !confirms && trace.relay.is_some();
        self.windows.push(window);
        if is_in_doubt && self.delay.is_zero() {
            self.delay = CATCHING_UP;
            return self.measure(words, length);
        }
        Ok(confirms)
    }

    /// Watches as many of the words as there are registers for.
    fn watch(&mut self, words: &[Word], purpose: Purpose) -> Result<Window, Stop> {
        let places = self.places(purpose);
        let [delay, length] = match purpose {
            Purpose::Scout => [Duration::ZERO, WINDOW],
            Purpose::Measure(length) => [self.delay, length],
        }
        .map(|time| self.stretched(time));
        loop {
            let words = &words[..words.len().min(self.registers)];
            let request = WindowRequest {
                places: &places,
                words,
                delay,
                length,
                measures: purpose != Purpose::Scout,
            };
            let attempt =
                self.source.watch(&request, self.profile.processes()).map_err(Stop::Failed)?;
            self.visitor.budget.charge_own_time(attempt.own_time, self.busy_cpus);
            match attempt.window {
                Ok(window) => {
                    let Window { traps, hits, armed, .. } = &window;
                    log::debug!(
                        "window of {length:?} on {}, {traps:?}: {} hits",
                        self.suspect.address,
                        hits.len()
                    );
                    self.visitor
                        .budget
                        .charge_traps(&window, self.profile.watched.trap.in_window(&window));
                    if let [first, .., last] = armed[..] {
                        self.visitor.arming =
                            last.time.since(first.time) / (armed.len() as u32 - 1);
                    }
                    return Ok(window);
                }
                Err(WatchError::RegistersTaken) if words.len() > 2 => {
                    self.registers = words.len() - 1
                }
                Err(refusal) => return Err(Stop::Refused(refusal)),
            }
        }
    }

    fn stretched(&self, time: Duration) -> Duration {
        time.mul_f64(self.profile.watched.trap.stretch()).min(LONG_WINDOW)
    }

    /// A place that is armed early gets the hits that it will take while the others are armed.
    fn places(&self, purpose: Purpose) -> Vec<WatchPlace> {
        let chosen = &self.suspect.places.chosen;
        let words = self.registers.max(USUAL_WATCHPOINTS);
        let hit_limit = |later: usize| {
            let longest = LONGEST_VIEW * USUAL_WATCHPOINTS as u32 / words as u32;
            let view = (MIN_VIEW + self.visitor.arming * later as u32).min(longest);
            let hits = view.div_duration_f64(self.profile.watched.trap.usual) as u16;
            match purpose {
                Purpose::Scout => SCOUTING_HITS,
                Purpose::Measure(LONG_WINDOW) => MIN_HITS,
                Purpose::Measure(_) => hits.clamp(MIN_HITS, MAX_HITS),
            }
        };
        let later = (0..chosen.len()).rev();
        chosen
            .iter()
            .zip(later)
            .map(|(place, later)| WatchPlace { hit_limit: hit_limit(later), ..*place })
            .collect()
    }
}

/// Whether a scouting window had all the hits that it allowed on the sampled word, at once.
fn is_busy(window: &Window, length: Duration) -> bool {
    let last = window.hits.last().zip(window.armed.first());
    window.traps.first().is_some_and(|(_, traps)| *traps >= SCOUTING_HITS.into())
        && last.is_some_and(|(hit, armed)| hit.time.since(armed.time) < length / 4)
}

/// Whether many hits lack their bytes only because their code was new, which it no longer is.
fn is_blurred(window: &Window) -> bool {
    window.met_new_code
        && window.hits.iter().filter(|hit| !hit.exact).count() * 8 > window.hits.len()
}
