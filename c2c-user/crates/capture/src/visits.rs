//! Follows up a suspect line with watchpoint windows, within a budget.

use std::io;
use std::time::{Duration, Instant};

use anyhow::Result;
use c2c_analysis::{Suspect, User, confirms};
use c2c_ebpf::layout::WatchHit;
use c2c_model::{Address, Allowance, Cpu, LONG_WINDOW, Visit, WINDOW, WORD_HIT_LIMIT};
use nix::time::{ClockId, clock_gettime};

use super::counts::Counts;
use super::event::On;
use super::hits;
use super::window::{DEBUG_REGISTERS, Windows};

/// The most threads or CPUs that one window watches.
const MAX_PLACES: usize = 16;
/// The time that windows may take from a watched thread: this much at once, so that a short
/// program gets its verdict,
const BURST: Duration = Duration::from_millis(20);
/// and this share of the time after that,
const REFILL: f64 = 0.002;
/// or half of it once the picture has had this long to settle.
const SETTLING: Duration = Duration::from_secs(10);
/// How far urgent visits may overdraw it.
const RESERVE: Duration = Duration::from_millis(15);
/// What a hit costs at most, unless the window shows less.
const SLOWEST_HIT: Duration = Duration::from_micros(15);
/// With fewer hits on it, the sampled word is not in use, and more windows would be wasted.
const BUSY_WORD_HITS: usize = 3;

pub struct Visits {
    windows: Windows,
    /// In seconds, and negative after an overdraft.
    budget: f64,
    started: Instant,
    refilled: Instant,
    attempts: u64,
    failures: u64,
    last_failure: Option<io::Error>,
}

impl Visits {
    pub fn new(windows: Windows) -> Self {
        Self {
            windows,
            budget: BURST.as_secs_f64(),
            started: Instant::now(),
            refilled: Instant::now(),
            attempts: 0,
            failures: 0,
            last_failure: None,
        }
    }

    pub fn allowance(&mut self) -> Option<Allowance> {
        let elapsed = std::mem::replace(&mut self.refilled, Instant::now()).elapsed();
        let refill = if self.started.elapsed() < SETTLING { REFILL } else { REFILL / 2.0 };
        self.budget = (self.budget + refill * elapsed.as_secs_f64()).min(BURST.as_secs_f64());
        let allowance = if self.budget > 0.0 { Allowance::Any } else { Allowance::Urgent };
        (self.budget > -RESERVE.as_secs_f64()).then_some(allowance)
    }

    /// `None` if the debug registers cannot be had.
    pub fn visit(&mut self, suspect: &Suspect, counts: &mut Counts) -> Result<Option<Visit>> {
        let Suspect { sample, address, users, busyness, .. } = suspect;
        let (places, coverage) = places(users);
        let mut visit = Visit {
            time: super::now(),
            pid: sample.pid,
            code: sample.code,
            address: *address,
            windows: Vec::new(),
            long_window: Vec::new(),
            coverage,
            busyness: *busyness,
        };
        if places.is_empty() {
            return Ok(Some(visit));
        }
        self.attempts += 1;
        let mut registers = DEBUG_REGISTERS;
        let turn_of = |rest: &[u8], registers: usize| {
            suspect.fixed_words.iter().chain(rest).copied().take(registers).collect::<Vec<_>>()
        };
        let mut rest = &suspect.other_words[..];
        let mut relearned = 0;
        // Four registers cover half a line, so the other words take turns.
        while !rest.is_empty() {
            let words = turn_of(rest, registers);
            let raw = match self.watch(&places, &words, WINDOW) {
                Ok(raw) => raw,
                Err(taken)
                    if taken.raw_os_error() == Some(libc::ENOSPC)
                        && words.len() > suspect.fixed_words.len() + 1 =>
                {
                    registers = words.len() - 1;
                    continue;
                }
                Err(error) => {
                    self.failures += 1;
                    self.last_failure = Some(error);
                    return Ok(None);
                }
            };
            let hits = hits::decode(&raw, counts)?;
            log::debug!("window on {}, words {words:?}: {} hits", address.line(), hits.len());
            if hits::any_early(&raw)
                && relearned < 2
                && hits.iter().filter(|hit| !hit.exact).count() * 8 > hits.len()
            {
                relearned += 1;
                continue;
            }
            let on_sampled_word =
                |hit: &&WatchHit| Some(&(hit.word as u8 % 64 / 8)) == words.first();
            let on_sampled_word = raw.iter().filter(on_sampled_word).count();
            let idle = on_sampled_word < BUSY_WORD_HITS;
            if idle && visit.windows.is_empty() && busyness.first > 0.25 {
                // So busy a thread would have been seen, had it still been running.
                visit.coverage = 0.0;
            }
            let confirmed = confirms(&hits, *busyness);
            let sparse = suspect.is_spread && on_sampled_word < WORD_HIT_LIMIT.into();
            visit.windows.push(hits);
            if sparse && !confirmed {
                let words = turn_of(&suspect.other_words, registers);
                let raw = self.watch(&places, &words, LONG_WINDOW).unwrap_or_default();
                visit.long_window = hits::decode(&raw, counts)?;
                log::debug!("long window, words {words:?}: {} hits", visit.long_window.len());
            }
            if idle || sparse || confirmed {
                break;
            }
            rest = &rest[words.len() - suspect.fixed_words.len()..];
        }
        Ok(Some(visit))
    }

    /// Charges the window to the budget: each thread's hits, and its part of our own work.
    fn watch(
        &mut self,
        places: &[(On, Address)],
        words: &[u8],
        time: Duration,
    ) -> io::Result<Vec<WatchHit>> {
        let own_time = || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map(Duration::from);
        let before = own_time()?;
        let hits = self.windows.watch(places, words, time);
        let mut cost = own_time()?.saturating_sub(before) / 2;
        if let Ok(hits) = &hits {
            let span =
                hits.first().zip(hits.last()).map_or(0, |(first, last)| last.time - first.time);
            let each = (hits.len() / places.len().max(1)) as u32;
            cost += (SLOWEST_HIT * each).min(Duration::from_nanos(span));
        }
        self.budget -= cost.as_secs_f64();
        hits
    }

    pub fn ever_worked(&self) -> bool {
        self.attempts == 0 || self.failures < self.attempts
    }

    /// What to tell the user, if failures were more than a passing clash.
    pub fn trouble(&self) -> Option<String> {
        let error = self.last_failure.as_ref().filter(|_| self.failures * 4 >= self.attempts)?;
        let cause = match error.raw_os_error() {
            Some(libc::ENOSPC) => {
                "the debug registers are taken; detach the debugger or profiler that holds them"
                    .into()
            }
            Some(libc::EMFILE) => "too many files are open; raise `ulimit -n`".into(),
            _ => format!("{error}; see `c2c-live doctor`"),
        };
        Some(format!(
            "{} of {} watchpoint windows could not be opened: {cause}. Lines may stay unconfirmed, \
             and a writer that never stalls may go unseen.",
            self.failures, self.attempts
        ))
    }
}

/// Where to set watchpoints, and the chance that this takes in a thread that shares the line.
/// None are needed unless two threads and two CPUs are in play.
fn places(users: &[User]) -> (Vec<(On, Address)>, f64) {
    let distinct = |on: fn(&User) -> On| {
        let mut places: Vec<(On, &User)> = Vec::new();
        for user in users {
            if !places.iter().any(|(place, _)| *place == on(user)) {
                places.push((on(user), user));
            }
        }
        places
    };
    let (threads, cpus) =
        (distinct(|user| On::Thread(user.tid)), distinct(|user| On::Cpu(user.cpu)));
    if threads.len() < 2 || cpus.len() < 2 {
        return (Vec::new(), 1.0);
    }
    // Watchpoints on threads disturb nothing else. With more threads than CPUs there is no telling
    // which will run, so the CPUs are watched instead.
    let one_address = users.windows(2).all(|pair| pair[0].line == pair[1].line);
    let mut chosen = if threads.len() > cpus.len() && one_address { cpus } else { threads };
    let others = chosen.len() - 1;
    chosen.truncate(MAX_PLACES);
    let has_partner = chosen.iter().skip(1).any(|(_, user)| user.known);
    let coverage = if has_partner { 1.0 } else { (chosen.len() - 1) as f64 / others as f64 };

    // What we displaced from this CPU cannot run until we sleep, so it is armed first.
    let here = nix::sched::sched_getcpu().ok().map(|cpu| Cpu(cpu as u16));
    chosen.sort_by_key(|(_, user)| Some(user.cpu) != here);
    (chosen.into_iter().map(|(on, user)| (on, user.line)).collect(), coverage)
}
