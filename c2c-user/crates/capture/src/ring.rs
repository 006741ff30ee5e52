//! The buffer in which the kernel leaves a perf event's records.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::{Bytes, BytesMut};
use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;

use super::event::PerfEvent;

/// A perf event's ring buffer, mapped into memory. The mapping keeps the event open.
pub struct Ring {
    memory: MmapRaw,
}

impl Ring {
    /// Maps an event's ring. `data_bytes` must be a power of two.
    pub fn of(event: &PerfEvent, data_bytes: usize) -> io::Result<Self> {
        let bytes = page() + data_bytes.max(page());
        Ok(Self { memory: MmapOptions::new().len(bytes).map_raw(event.as_fd().as_raw_fd())? })
    }

    /// Removes and returns the whole records that were written since the last call.
    pub fn take(&mut self) -> Bytes {
        let header = self.memory.as_mut_ptr().cast::<perf_event_mmap_page>();
        // SAFETY: the mapping starts with this header, whose two counters are aligned and are only
        // ever accessed atomically.
        let [head, tail] = unsafe {
            [&raw mut (*header).data_head, &raw mut (*header).data_tail]
                .map(|counter| AtomicU64::from_ptr(counter))
        };
        let (mut position, end) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        let data_bytes = self.memory.len() - page();
        let mut records = BytesMut::new();
        while position < end {
            let start = position as usize % data_bytes;
            let length = ((end - position) as usize).min(data_bytes - start);
            // SAFETY: the range is within the data pages, and the kernel leaves it alone until
            // the tail has moved past it.
            let bytes = unsafe {
                std::slice::from_raw_parts(self.memory.as_ptr().add(page() + start), length)
            };
            records.extend_from_slice(bytes);
            position += length as u64;
        }
        tail.store(end, Ordering::Release);
        records.freeze()
    }
}

fn page() -> usize {
    procfs::page_size() as usize
}
