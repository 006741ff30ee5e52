//! Finds which memory a sample's addresses meant. Nearly all fall in a mapping that a recent sample
//! did, and remembering those is several times quicker than searching.

use c2c_model::{Address, MemoryLine, Pid, Processes, StableRange, Time};

const SLOTS: usize = 256;
/// A slot serves the addresses that differ only in this many low bits.
const REGION_BITS: u32 = 21;

/// A direct-mapped cache of the mappings that recent samples fell in.
pub struct MappingCache<'a> {
    processes: &'a Processes,
    recent: Vec<Option<(Pid, StableRange)>>,
}

impl<'a> MappingCache<'a> {
    pub fn new(processes: &'a Processes) -> Self {
        Self { processes, recent: vec![None; SLOTS] }
    }

    /// Returns the pair of lines that an address is in, and whether it is in a mapping of user
    /// space.
    #[inline(always)]
    pub fn pair(&mut self, pid: Pid, address: Address, time: Time) -> (MemoryLine, bool) {
        let size = self.processes.line_size();
        let region = (address.0 >> REGION_BITS) ^ (u64::from(pid.0) << 43);
        let slot = &mut self.recent[(region.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize];
        let start = size.line_of(address);
        let line_in = |slot: &Option<(Pid, StableRange)>| {
            slot.as_ref().filter(|it| it.0 == pid)?.1.line(start, time)
        };
        let line = line_in(slot).or_else(|| {
            *slot = Some((pid, self.processes.stable_range(pid, start, time)?));
            line_in(slot)
        });
        let (line, is_mapped) = line.map(|line| (line, true)).unwrap_or_else(|| {
            let (line, mapping) = self.processes.view(pid, time).line(address);
            (line, mapping.is_some())
        });
        (line.pair(size), is_mapped)
    }
}
