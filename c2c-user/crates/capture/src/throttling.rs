//! Notices when the kernel throttles a hardware event. It reports that only in a ring: the event's
//! own, or from Linux 6.16 on, that of its group's leader.

use std::io;
use std::time::Duration;

use c2c_model::{Pid, Time};
use c2c_perf_record::PerfRecord;
use perf_event_open_sys::bindings::{PERF_RECORD_THROTTLE, PERF_RECORD_UNTHROTTLE};

use super::event::PerfEvent;
use super::ring::Ring;

/// Throttles that overflow the ring between two readings are assumed to be like the recent ones.
const RING_BYTES: usize = 4096;

/// Records how often, and for how long, the kernel has stopped one CPU's hardware event.
#[derive(Default)]
pub struct Throttles {
    rings: Vec<Ring>,
    /// The number of throttles since the event was opened.
    pub count: u64,
    /// The time for which each throttle so far has stopped the target's samples, on average.
    mean_stop: Duration,
    /// When the event was stopped, and whether the target was running.
    stopped: Option<(Time, bool)>,
}

impl Throttles {
    pub fn of(group: &[PerfEvent]) -> io::Result<Self> {
        let rings = group.iter().map(|event| Ring::of(event, RING_BYTES));
        Ok(Self { rings: rings.collect::<io::Result<_>>()?, ..Self::default() })
    }

    /// Returns for how long the event was stopped in the target, since the last call.
    pub fn take_stops(&mut self, is_target: &dyn Fn(Pid) -> bool) -> Duration {
        let records = Vec::from_iter(self.rings.iter_mut().map(Ring::take));
        records.iter().map(|records| self.read(records, is_target)).sum()
    }

    /// Ends a stop that no tick has ended, and returns its length in the target.
    pub fn take_overdue(&mut self, now: Time) -> Option<Duration> {
        let (start, was_in_target) =
            self.stopped.take_if(|(start, _)| now.since(*start) > LONGEST_TICK)?;
        Some(if was_in_target { now.since(start) } else { Duration::ZERO })
    }

    fn read(&mut self, records: &[u8], is_target: &dyn Fn(Pid) -> bool) -> Duration {
        PerfRecord::all(records).filter_map(|record| self.stop(record, is_target)).sum()
    }

    /// Takes in one record. Returns the length of the stops that it ends, if any.
    fn stop(&mut self, record: PerfRecord, is_target: &dyn Fn(Pid) -> bool) -> Option<Duration> {
        if let Some(lost) = record.lost() {
            // Each throttle has two records.
            (self.count, self.stopped) = (self.count + lost / 2, None);
            return Some(self.mean_stop.saturating_mul((lost / 2) as u32));
        }
        let mut body = record.body;
        let (time, _ids, pid) = (Time(body.u64()?), body.words(2)?, Pid(body.u32()?));
        if record.kind == PERF_RECORD_THROTTLE {
            (self.count, self.stopped) = (self.count + 1, Some((time, is_target(pid))));
        }
        let (start, was_in_target) =
            self.stopped.take_if(|_| record.kind == PERF_RECORD_UNTHROTTLE)?;
        let stop = if was_in_target { time.since(start).min(LONGEST_TICK) } else { Duration::ZERO };
        let earlier = (self.count - 1).min(15) as u32;
        self.mean_stop = (self.mean_stop * earlier + stop) / (earlier + 1);
        Some(stop)
    }
}

/// The next tick ends a stop. A longer one was on a CPU that had gone idle.
const LONGEST_TICK: Duration = Duration::from_millis(10);

#[cfg(test)]
mod tests {
    use perf_event_open_sys::bindings::PERF_RECORD_LOST;

    use super::*;

    fn record(kind: u32, body: [u64; 4]) -> Vec<u8> {
        [&(40 << 48 | u64::from(kind)).to_le_bytes(), bytemuck::cast_slice(&body)].concat()
    }

    #[test]
    fn stops_count_if_they_are_in_the_target_and_lost_ones_are_like_the_others() {
        let stop = |pid, start: u64, milliseconds: u64| {
            let ends =
                [(PERF_RECORD_THROTTLE, start), (PERF_RECORD_UNTHROTTLE, start + milliseconds)];
            ends.map(|(kind, time)| record(kind, [time * 1_000_000, 0, 0, pid])).concat()
        };
        let (mut log, is_target) = (Throttles::default(), |pid| pid == Pid(7));
        assert_eq!(log.read(&[stop(7, 0, 4), stop(8, 10, 3)].concat(), &is_target).as_millis(), 4);
        assert_eq!(log.read(&record(PERF_RECORD_LOST, [0, 20, 0, 0]), &is_target).as_millis(), 20);
        assert_eq!(log.count, 12);

        log.read(&stop(7, 100, 0)[..40], &is_target);
        let overdue = [105, 600, 700].map(|now| log.take_overdue(Time(now * 1_000_000)));
        assert_eq!(overdue, [None, Some(Duration::from_millis(500)), None]);
    }
}
