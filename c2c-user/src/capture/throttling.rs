//! Notices when the kernel throttles an event, which it tells only to the event's ring.

use std::io;

use bytes::Buf;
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
        let mut records = self.ring.take();
        while let Ok(header) = records.try_get_u64_le() {
            self.count += u64::from(header as u32 == PERF_RECORD_THROTTLE);
            let body_bytes = (header >> 48).saturating_sub(8) as usize;
            records.advance(body_bytes.min(records.len()));
        }
        self.count
    }
}
