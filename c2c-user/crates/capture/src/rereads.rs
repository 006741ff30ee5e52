//! When a process may be read from /proc again, to make up for what the rings have missed. A reading
//! costs us time and holds up the process's own mappings, so the larger it is, the rarer.

use std::time::Duration;

use c2c_model::{Pid, Time};
use rustc_hash::FxHashMap;

/// Most processes end sooner than this, and are not worth a reading.
const FIRST_WAIT: Duration = Duration::from_millis(200);
const MIN_WAIT: Duration = Duration::from_secs(1);
/// Some 300 times what a line of /proc costs.
const WAIT_PER_LINE: Duration = Duration::from_micros(500);
/// A reading would be out of date at once, and its size is not known yet.
const WAIT_AFTER_FLOOD: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Rereads {
    /// The last time that the rings missed something.
    gap: Option<Time>,
    processes: FxHashMap<Pid, Reading>,
}

struct Reading {
    last: Option<Time>,
    not_before: Time,
}

impl Rereads {
    pub fn note_gap(&mut self, now: Time) {
        self.gap = Some(now);
    }

    pub fn note_flood(&mut self, pid: Pid, now: Time) {
        let reading = self.of(pid, now);
        if reading.last.is_none() && reading.not_before <= now + FIRST_WAIT {
            reading.not_before = now + WAIT_AFTER_FLOOD;
        }
    }

    pub fn note_reading(&mut self, pid: Pid, lines: usize, now: Time) {
        let wait = WAIT_PER_LINE.saturating_mul(lines as u32).max(MIN_WAIT);
        self.processes.insert(pid, Reading { last: Some(now), not_before: now + wait });
    }

    pub fn is_stale(&self, pid: Pid) -> bool {
        self.gap > self.processes.get(&pid).and_then(|reading| reading.last)
    }

    pub fn may_read(&mut self, pid: Pid, now: Time) -> bool {
        now >= self.of(pid, now).not_before
    }

    pub fn keep_only(&mut self, is_running: impl Fn(Pid) -> bool) {
        self.processes.retain(|pid, _| is_running(*pid));
    }

    fn of(&mut self, pid: Pid, now: Time) -> &mut Reading {
        self.processes.entry(pid).or_insert(Reading { last: None, not_before: now + FIRST_WAIT })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_process_is_read_seldom_and_does_not_hold_up_a_small_one() {
        let (mut rereads, mut readings) = (Rereads::default(), [0, 0]);
        assert!(!rereads.is_stale(Pid(0)));
        rereads.note_flood(Pid(0), Time(0));
        for now in (0..600).map(|tenths| Time(tenths * 100_000_000)) {
            rereads.note_gap(now);
            for (index, lines) in [60_000, 200].into_iter().enumerate() {
                let pid = Pid(index as u32);
                if rereads.is_stale(pid) && rereads.may_read(pid, now) {
                    rereads.note_reading(pid, lines, now);
                    readings[index] += 1;
                }
            }
        }
        assert_eq!(readings, [2, 60]);
    }
}
