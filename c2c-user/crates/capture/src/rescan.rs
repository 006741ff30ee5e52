//! Decides when a process may be read from /proc again, to make up for events that the rings have
//! missed. A scan costs us time and holds up the process's own mappings, so a larger process is
//! scanned less often.

use std::time::Duration;

use c2c_model::{Pid, Time};
use rustc_hash::FxHashMap;

/// Most processes end sooner than this, and are not worth a scan.
const FIRST_WAIT: Duration = Duration::from_millis(200);
const MIN_WAIT: Duration = Duration::from_secs(1);
/// This is about 300 times what it costs to read a line of /proc.
const WAIT_PER_LINE: Duration = Duration::from_micros(500);
/// After a flood of mappings, a scan would be out of date at once, and its size is not known yet.
const WAIT_AFTER_FLOOD: Duration = Duration::from_secs(10);

/// Records when each process was last scanned, and when it may be scanned again.
#[derive(Default)]
pub struct ScanSchedule {
    /// The last time that the rings missed something.
    gap: Option<Time>,
    processes: FxHashMap<Pid, ScanTimes>,
}

struct ScanTimes {
    last: Option<Time>,
    not_before: Time,
}

impl ScanSchedule {
    pub fn note_gap(&mut self, now: Time) {
        self.gap = Some(now);
    }

    /// Puts off the first scan of a process that has flooded the rings.
    pub fn note_flood(&mut self, pid: Pid, now: Time) {
        let times = self.of(pid, now);
        if times.last.is_none() && times.not_before <= now + FIRST_WAIT {
            times.not_before = now + WAIT_AFTER_FLOOD;
        }
    }

    pub fn note_scan(&mut self, pid: Pid, lines: usize, now: Time) {
        let wait = WAIT_PER_LINE.saturating_mul(lines as u32).max(MIN_WAIT);
        self.processes.insert(pid, ScanTimes { last: Some(now), not_before: now + wait });
    }

    /// Returns whether the rings have missed something since the process was last scanned.
    pub fn is_stale(&self, pid: Pid) -> bool {
        self.gap > self.processes.get(&pid).and_then(|times| times.last)
    }

    pub fn may_read(&mut self, pid: Pid, now: Time) -> bool {
        now >= self.of(pid, now).not_before
    }

    pub fn keep_only(&mut self, is_running: impl Fn(Pid) -> bool) {
        self.processes.retain(|pid, _| is_running(*pid));
    }

    fn of(&mut self, pid: Pid, now: Time) -> &mut ScanTimes {
        self.processes.entry(pid).or_insert(ScanTimes { last: None, not_before: now + FIRST_WAIT })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_process_is_read_seldom_and_does_not_hold_up_a_small_one() {
        let (mut scans, mut counts) = (ScanSchedule::default(), [0, 0]);
        assert!(!scans.is_stale(Pid(0)));
        scans.note_flood(Pid(0), Time(0));
        for now in (0..600).map(|tenths| Time(tenths * 100_000_000)) {
            scans.note_gap(now);
            for (index, lines) in [60_000, 200].into_iter().enumerate() {
                let pid = Pid(index as u32);
                if scans.is_stale(pid) && scans.may_read(pid, now) {
                    scans.note_scan(pid, lines, now);
                    counts[index] += 1;
                }
            }
        }
        assert_eq!(counts, [2, 60]);
    }
}
