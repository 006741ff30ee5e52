//! Reads the state that the BPF programs keep for each CPU. It is mapped into memory, so reading a
//! few CPUs costs the same however many the machine could have.

use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Result, ensure};
use c2c_ebpf::layout::{CpuState, RecentEntry};
use c2c_model::{Address, Cpu, Pid, RecentSample, Tid, Time};
use memmap2::{MmapOptions, MmapRaw};

use crate::bpf::{Bpf, STALE_OBJECT};

/// A read-only mapping of the `CPUS` map, which keeps that map alive.
pub struct CpuStates(MmapRaw);

impl CpuStates {
    pub fn new(bpf: &mut Bpf) -> Result<Self> {
        let map = bpf.map_data("CPUS")?;
        let info = map.info()?;
        ensure!(info.value_size() as usize == size_of::<CpuState>(), STALE_OBJECT);
        let bytes = info.max_entries() as usize * size_of::<CpuState>();
        Ok(Self(MmapOptions::new().len(bytes).map_raw_read_only(map.fd().as_fd().as_raw_fd())?))
    }

    pub fn all(&self) -> impl Iterator<Item = CpuState> {
        (0..=u16::MAX).map_while(|cpu| self.get(Cpu(cpu)))
    }

    pub fn recent_samples(&self, cpus: &[Cpu]) -> Vec<RecentSample> {
        let entries = |&cpu: &Cpu| Some(self.get(cpu)?.recent.map(|entry| (cpu, entry)));
        let taken = cpus.iter().filter_map(entries).flatten().filter(|(_, entry)| entry.time != 0);
        taken.map(|(cpu, entry)| recent_sample(cpu, entry)).collect()
    }

    fn get(&self, cpu: Cpu) -> Option<CpuState> {
        let index = usize::from(cpu.0);
        // SAFETY: the state lies within the mapping, which starts a page, and any bytes are a valid
        // one. Its CPU may be writing to it, which at worst mixes two recent samples.
        let read = || unsafe { self.0.as_ptr().cast::<CpuState>().add(index).read_volatile() };
        (index < self.0.len() / size_of::<CpuState>()).then(read)
    }
}

fn recent_sample(cpu: Cpu, entry: RecentEntry) -> RecentSample {
    RecentSample {
        time: Time(entry.time),
        pid: Pid(entry.pid),
        tid: Tid(entry.tid),
        cpu,
        code: Address(entry.instruction),
        address: (entry.address != 0).then_some(Address(entry.address)),
        size: entry.size as u8,
        loaded: entry.loaded != 0,
    }
}
