//! Notices when the kernel throttles an event, which it tells only to the event's ring.

use std::io;

use c2c_perf_record::Record;
use perf_event_open_sys::bindings::PERF_RECORD_THROTTLE;

use super::event::PerfEvent;
use super::ring::Ring;

pub struct Throttles {
    /// One page: what overflows it between two readings is more than enough to call heavy.
    ring: Ring,
    count: u64,
}

impl Throttles {
    pub fn of(event: &PerfEvent) -> io::Result<Self> {
        Ok(Self { ring: Ring::of(event, 1)?, count: 0 })
    }

    /// A lower bound, since the event was opened.
    pub fn count(&mut self) -> u64 {
        let records = self.ring.take();
        let throttles = Record::all(&records).filter(|record| record.kind == PERF_RECORD_THROTTLE);
        self.count += throttles.count() as u64;
        self.count
    }
}
