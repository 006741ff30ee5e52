//! One watchpoint window: fresh events, a hit limit that the kernel enforces, and a deadline.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::Result;
use aya::maps::{MapData, RingBuf};
use c2c_ebpf::layout::WatchHit;
use c2c_model::{Address, SAMPLED_WORD_HIT_LIMIT, WORD_HIT_LIMIT};
use perf_event_open_sys::bindings as perf;

use super::bpf::{Bpf, Program};
use super::event::{On, PerfEvent, attributes};

pub const DEBUG_REGISTERS: usize = 4;

pub struct Windows {
    program: OwnedFd,
    hits: RingBuf<MapData>,
}

impl Windows {
    pub fn new(bpf: &mut Bpf) -> Result<Self> {
        Ok(Self { program: bpf.program(Program::Watchpoint)?, hits: bpf.map("HITS")?.try_into()? })
    }

    /// Watches the same words of a line wherever `places` have it, and returns the hits in time
    /// order. The first word leads its group, which goes quiet when that word's hits are used up.
    pub fn watch(
        &mut self,
        places: &[(On, Address)],
        words: &[u8],
        time: Duration,
    ) -> io::Result<Vec<WatchHit>> {
        let mut groups = Vec::new();
        for &(on, line) in places {
            match self.group(on, line, words) {
                Err(gone) if matches!(gone.raw_os_error(), Some(libc::ESRCH | libc::ENODEV)) => {}
                group => groups.push(group?),
            }
        }
        // All are armed at nearly the same moment, or one thread uses up its hits alone.
        for leader in groups.iter().filter_map(|group| group.first()) {
            leader.enable_for(SAMPLED_WORD_HIT_LIMIT)?;
        }
        std::thread::sleep(time);
        for mut group in groups {
            // Closing the leader first would set the others loose as groups of their own.
            while group.pop().is_some() {}
        }

        let mut hits: Vec<WatchHit> = Vec::new();
        while let Some(record) = self.hits.next() {
            hits.extend(bytemuck::try_pod_read_unaligned::<WatchHit>(&record));
        }
        hits.sort_by_key(|hit| hit.time);
        Ok(hits)
    }

    fn group(&self, on: On, line: Address, words: &[u8]) -> io::Result<Vec<PerfEvent>> {
        let mut group = Vec::new();
        for word in words {
            let mut attr = attributes(perf::PERF_TYPE_BREAKPOINT, 0);
            attr.bp_type = perf::HW_BREAKPOINT_RW;
            attr.bp_addr = line.plus(8 * u64::from(*word)).0;
            attr.bp_len = 8;
            attr.sample_period = 1;
            attr.set_exclude_kernel(1);
            let event = PerfEvent::open(attr, on, group.first())?;
            event.attach(self.program.as_fd())?;
            if !group.is_empty() {
                event.enable_for(WORD_HIT_LIMIT)?;
            }
            group.push(event);
        }
        Ok(group)
    }
}
