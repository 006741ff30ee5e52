//! Finds out whether a timer sample's executable is also running on another CPU, at a cost that
//! does not grow with the machine.
//!
//! Each executable has a [`CpuPair`], in which two of the CPUs that run it have put their numbers.
//! A sample checks only those two. The pair is written only when one of them has stopped running
//! the executable.

use bytemuck::{Pod, Zeroable};

use crate::recipe::hash;

/// Executables that hash to the same pair disturb each other, so there are many pairs.
pub const CPU_PAIRS: u32 = 4096;

/// What one CPU was running when its timer last found the target there.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct LastSample {
    pub time: u64,
    /// This is equal for processes that run the same file.
    pub executable: u64,
    pub tid: u32,
    pub cpu: u32,
}

/// The numbers of two CPUs that recently ran an executable.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct CpuPair([u32; 2]);

impl LastSample {
    /// Returns the index of this executable's [`CpuPair`].
    #[inline(always)]
    pub fn pair_index(&self) -> u32 {
        (hash(0, &[self.executable]) >> 32) as u32 % CPU_PAIRS
    }

    /// Returns whether another thread ran the same executable within the last timer `period`, and
    /// puts this CPU into `pair` if a place there is stale. `on` gives any CPU's last sample.
    #[inline(always)]
    pub fn is_parallel(
        &self,
        pair: &mut CpuPair,
        period: u64,
        on: impl Fn(u32) -> Option<Self>,
    ) -> bool {
        let is_partner = |cpu| {
            on(cpu).is_some_and(|other| {
                other.tid != self.tid
                    && other.executable == self.executable
                    && other.time + period + period / 8 > self.time
            })
        };
        let [first, second] = pair.0;
        let (first_runs, second_runs) = (is_partner(first), is_partner(second));
        if first != self.cpu && second != self.cpu {
            if !first_runs {
                pair.0[0] = self.cpu;
            } else if !second_runs || second == first {
                pair.0[1] = self.cpu;
            }
        }
        first_runs || second_runs
    }
}

#[cfg(test)]
mod tests {
    extern crate std;

    use super::*;

    const PERIOD: u64 = 1000;

    /// Returns the percentage of samples that are found to be parallel, and the true percentage.
    /// `place` gives the CPU on which a thread runs at a tick, if any.
    fn percentages(threads: u32, place: impl Fn(u32, u64) -> Option<u32>) -> [u32; 2] {
        let (mut cpus, mut pair) = (std::vec![LastSample::default(); 512], CpuPair::default());
        let (mut samples, mut found, mut real) = (0, 0, 0);
        for tick in 10..10_000 {
            let running = || (0..threads).filter_map(|tid| Some((tid + 1, place(tid, tick)?)));
            for (tid, cpu) in running() {
                let own =
                    LastSample { time: tick * PERIOD + u64::from(tid), executable: 7, tid, cpu };
                cpus[cpu as usize] = own;
                let on = |cpu: u32| cpus.get(cpu as usize).copied();
                found += u32::from(own.is_parallel(&mut pair, PERIOD, on));
                (samples, real) = (samples + 1, real + u32::from(running().count() > 1));
            }
        }
        [found, real].map(|count| 100 * count / samples)
    }

    /// Runs a thread half of the time, for ten ticks at a stretch, each time on another of 512
    /// CPUs.
    fn half_busy(tid: u32, tick: u64) -> Option<u32> {
        let random = hash(tid.into(), &[tick / 10, 1]) >> 20;
        random.is_multiple_of(2).then_some((random / 2 % 256) as u32 * 2 + tid)
    }

    #[test]
    fn two_threads_find_each_other_among_hundreds_of_cpus() {
        let [found, real] = percentages(2, half_busy);
        assert!((45..55).contains(&real) && found.abs_diff(real) <= 3, "{found}% beside {real}%");
        assert_eq!(percentages(2, |tid, _| Some(tid * 300)), [99, 100]);
        assert_eq!(percentages(64, |tid, _| Some(tid * 8 + 1)), [99, 100]);
    }

    #[test]
    fn one_thread_that_moves_is_not_its_own_partner() {
        assert_eq!(percentages(1, |_, tick| Some(tick as u32 % 512)), [0, 0]);
    }
}
