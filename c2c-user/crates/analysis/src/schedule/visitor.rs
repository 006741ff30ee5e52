//! Follows up a suspect line with watchpoint windows.

use anyhow::Result;
use c2c_model::{
    DEBUG_REGISTERS, LONG_WINDOW, LiveSource, Refusal, Time, Visit, WINDOW, WORD_HIT_LIMIT, Window,
    WindowRequest, Word,
};

use super::budget::Budget;
use super::places::places;
use super::suspect::Suspect;
use crate::watch::confirms;

/// With fewer traps on it, the sampled word is not in use, and more windows would be wasted.
const BUSY_WORD_TRAPS: u32 = 3;

pub struct Visitor {
    pub budget: Budget,
    attempts: u64,
    failures: u64,
    last_refusal: Option<Refusal>,
}

impl Visitor {
    pub fn new(now: Time) -> Self {
        Self { budget: Budget::new(now), attempts: 0, failures: 0, last_refusal: None }
    }

    /// `None` if the debug registers cannot be had.
    pub fn visit(
        &mut self,
        suspect: &Suspect,
        source: &mut impl LiveSource,
    ) -> Result<Option<Visit>> {
        let Suspect { sample, address, users, busyness, .. } = suspect;
        let (places, coverage) = places(users);
        let mut visit = Visit {
            time: source.now(),
            pid: sample.pid,
            code: sample.code,
            address: *address,
            windows: Vec::new(),
            long_window: None,
            coverage,
            busyness: *busyness,
        };
        if places.is_empty() {
            return Ok(Some(visit));
        }
        self.attempts += 1;
        let mut watch = |words: &[Word], length| {
            let attempt = source.watch(&WindowRequest { places: &places, words, length })?;
            self.budget.charge(&attempt, places.len());
            if let Ok(Window { traps, hits, .. }) = &attempt.window {
                log::debug!("window of {length:?} on {address}, {traps:?}: {} hits", hits.len());
            }
            anyhow::Ok(attempt.window)
        };
        let mut registers = DEBUG_REGISTERS;
        let turn_of = |rest: &[Word], registers: usize| {
            suspect.fixed_words.iter().chain(rest).copied().take(registers).collect::<Vec<_>>()
        };
        let mut rest = &suspect.other_words[..];
        let mut relearned = 0;
        // The registers cover only part of a line, so the other words take turns.
        while !rest.is_empty() {
            let words = turn_of(rest, registers);
            let window = match watch(&words, WINDOW)? {
                Ok(window) => window,
                Err(Refusal::RegistersTaken) if words.len() > suspect.fixed_words.len() + 1 => {
                    registers = words.len() - 1;
                    continue;
                }
                Err(refusal) => {
                    self.failures += 1;
                    self.last_refusal = Some(refusal);
                    return Ok(None);
                }
            };
            if relearned < 2 && is_blurred(&window) {
                relearned += 1;
                continue;
            }
            let on_sampled_word = window.traps.first().map_or(0, |(_, traps)| *traps);
            let idle = on_sampled_word < BUSY_WORD_TRAPS;
            if idle && visit.windows.is_empty() && busyness.first > 0.25 {
                // So busy a thread would have been seen, had it still been running.
                visit.coverage = 0.0;
            }
            let confirmed = confirms(&window.hits, *busyness);
            let sparse = suspect.is_spread && on_sampled_word < WORD_HIT_LIMIT.into();
            visit.windows.push(window);
            if sparse && !confirmed {
                visit.long_window =
                    watch(&turn_of(&suspect.other_words, registers), LONG_WINDOW)?.ok();
            }
            if idle || sparse || confirmed {
                break;
            }
            rest = &rest[words.len() - suspect.fixed_words.len()..];
        }
        Ok(Some(visit))
    }

    pub fn ever_worked(&self) -> bool {
        self.attempts == 0 || self.failures < self.attempts
    }

    /// What to tell the user, if failures were more than a passing clash.
    pub fn trouble(&self) -> Option<String> {
        let cause =
            match self.last_refusal.as_ref().filter(|_| self.failures * 4 >= self.attempts)? {
                Refusal::RegistersTaken => {
                    "the debug registers are taken; detach the debugger or profiler that holds them"
                        .into()
                }
                Refusal::TooManyFiles => "too many files are open; raise `ulimit -n`".into(),
                Refusal::Other(error) => format!("{error}; see `c2c-live doctor`"),
            };
        Some(format!(
            "{} of {} watchpoint windows could not be opened: {cause}. Lines may stay unconfirmed, \
             and a writer that never stalls may go unseen.",
            self.failures, self.attempts
        ))
    }
}

/// Whether many hits lack their bytes only because their code was new, which it no longer is.
fn is_blurred(window: &Window) -> bool {
    window.met_new_code
        && window.hits.iter().filter(|hit| !hit.exact).count() * 8 > window.hits.len()
}
