//! One CPU's fork, exec, mmap and exit records. Polling /proc would miss short-lived processes.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::{Bytes, BytesMut};
use c2c_model::Cpu;
use c2c_model::Watched;
use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::{self as perf, perf_event_mmap_page};

use super::event::{PerfEvent, attributes};

const DATA_BYTES: usize = 256 << 10;

/// The mapping keeps its event open.
pub struct Ring {
    memory: MmapRaw,
}

impl Ring {
    /// Each record ends with its time, on the clock that BPF reads.
    pub fn open(cpu: Cpu) -> io::Result<Self> {
        let mut attr = attributes(perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_DUMMY.into());
        attr.sample_type = perf::PERF_SAMPLE_TIME.into();
        attr.clockid = libc::CLOCK_MONOTONIC;
        attr.set_use_clockid(1);
        attr.set_sample_id_all(1);
        attr.set_task(1);
        attr.set_comm(1);
        attr.set_comm_exec(1);
        attr.set_mmap(1);
        attr.set_mmap2(1);
        attr.set_mmap_data(1);
        let event = PerfEvent::open(attr, Watched::Cpu(cpu), None)?;
        let ring = Self::of(&event, DATA_BYTES / page())?;
        event.enable()?;
        Ok(ring)
    }

    pub fn of(event: &PerfEvent, data_pages: usize) -> io::Result<Self> {
        let bytes = (1 + data_pages) * page();
        Ok(Self { memory: MmapOptions::new().len(bytes).map_raw(event.as_fd().as_raw_fd())? })
    }

    /// The whole records written since the last call.
    pub fn take(&mut self) -> Bytes {
        let header = self.memory.as_mut_ptr().cast::<perf_event_mmap_page>();
        // SAFETY: the mapping starts with this header, whose two counters are aligned and are only
        // ever accessed atomically.
        let (head, tail) = unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*header).data_head),
                AtomicU64::from_ptr(&raw mut (*header).data_tail),
            )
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
