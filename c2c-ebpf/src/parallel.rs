//! Whether a timer sample's executable runs on another CPU too, at a cost that does not grow with
//! the machine.
//!
//! Two CPUs that run an executable put their numbers on its board, and all others look there. So a
//! board is written only when one of the two has stopped running it.

use bytemuck::{Pod, Zeroable};

use crate::recipe::hash;

/// Executables that share a board spoil it for each other, so there are many.
pub const BOARDS: u32 = 4096;

/// The last time that one CPU's timer found the target there.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Presence {
    pub time: u64,
    /// Equal for processes that run the same file.
    pub executable: u64,
    pub tid: u32,
    pub cpu: u32,
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Board([u32; 2]);

impl Presence {
    #[inline(always)]
    pub fn board(&self) -> u32 {
        (hash(0, &[self.executable]) >> 32) as u32 % BOARDS
    }

    /// `on` gives the presence on a CPU, and `period` is the timer's.
    #[inline(always)]
    pub fn is_parallel(
        &self,
        board: &mut Board,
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
        let [first, second] = board.0;
        let (first_runs, second_runs) = (is_partner(first), is_partner(second));
        if first != self.cpu && second != self.cpu {
            if !first_runs {
                board.0[0] = self.cpu;
            } else if !second_runs || second == first {
                board.0[1] = self.cpu;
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

    /// The percentage of samples that are parallel, beside the truth. `place` says where a thread
    /// runs in a millisecond, if anywhere.
    fn percentages(threads: u32, place: impl Fn(u32, u64) -> Option<u32>) -> [u32; 2] {
        let (mut cpus, mut board) = (std::vec![Presence::default(); 512], Board::default());
        let (mut samples, mut found, mut real) = (0, 0, 0);
        for tick in 10..10_000 {
            let running = || (0..threads).filter_map(|tid| Some((tid + 1, place(tid, tick)?)));
            for (tid, cpu) in running() {
                let own =
                    Presence { time: tick * PERIOD + u64::from(tid), executable: 7, tid, cpu };
                cpus[cpu as usize] = own;
                let on = |cpu: u32| cpus.get(cpu as usize).copied();
                found += u32::from(own.is_parallel(&mut board, PERIOD, on));
                (samples, real) = (samples + 1, real + u32::from(running().count() > 1));
            }
        }
        [found, real].map(|count| 100 * count / samples)
    }

    /// Half of the time, for ten ticks at a stretch, and each time on another of 512 CPUs.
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
