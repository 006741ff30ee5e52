//! Decides which thread runs when. Each CPU takes its own threads in turn, and none migrates.

use std::ops::Range;

use fastrand::Rng;

use crate::machine::Nanoseconds;
use crate::program::SimProgram;

const TIME_SLICE: Nanoseconds = 3e6;

/// The time slices in which each thread runs, in order.
pub struct Timetable {
    by_thread: Vec<Vec<Range<Nanoseconds>>>,
    by_cpu: Vec<Vec<(Range<Nanoseconds>, usize)>>,
}

struct Waiting {
    thread: usize,
    ready: Nanoseconds,
    /// The time for which it will run before it sleeps.
    work_left: Nanoseconds,
}

impl Timetable {
    pub fn new(program: &SimProgram, end: Nanoseconds, rng: &mut Rng) -> Self {
        let mut draw = |mean_ms: u32| -f64::from(mean_ms) * 1e6 * (1.0 - rng.f64()).ln();
        let mut wake_up = |thread: usize, after: Nanoseconds| match program.threads[thread].duty {
            Some(duty) => Waiting {
                thread,
                ready: after + draw(duty.asleep_ms),
                work_left: draw(duty.busy_ms.get()),
            },
            None => Waiting { thread, ready: after, work_left: f64::INFINITY },
        };
        let mut by_thread = vec![Vec::new(); program.threads.len()];
        let mut by_cpu = Vec::new();
        for cpu in 0..program.topology.cpus() {
            let own = (0..program.threads.len()).filter(|it| program.threads[*it].cpu.0 == cpu);
            let mut queue: Vec<_> = own.map(|thread| wake_up(thread, 0.0)).collect();
            let (mut now, mut slices) = (0.0f64, Vec::<(Range<_>, _)>::new());
            while now < end
                && let Some(next) = queue.iter_mut().min_by(|a, b| a.ready.total_cmp(&b.ready))
            {
                let (start, length) = (now.max(next.ready), next.work_left.min(TIME_SLICE));
                now = start + length;
                match slices.last_mut() {
                    Some((last, thread)) if *thread == next.thread && last.end == start => {
                        last.end = now
                    }
                    _ => slices.push((start..now, next.thread)),
                }
                (next.ready, next.work_left) = (now, next.work_left - length);
                if next.work_left <= 0.0 {
                    *next = wake_up(next.thread, now);
                }
            }
            slices.iter().for_each(|(slice, thread)| by_thread[*thread].push(slice.clone()));
            by_cpu.push(slices);
        }
        Self { by_thread, by_cpu }
    }

    pub fn running(&self, cpu: usize, time: Nanoseconds) -> Option<usize> {
        let slices = &self.by_cpu[cpu];
        let (slice, thread) = slices.get(slices.partition_point(|(it, _)| it.end <= time))?;
        slice.contains(&time).then_some(*thread)
    }

    /// Returns the rest of the thread's current time slice at `time`, or else its next one.
    pub fn next_slice(&self, thread: usize, time: Nanoseconds) -> Option<Range<Nanoseconds>> {
        let slices = &self.by_thread[thread];
        let slice = slices.get(slices.partition_point(|it| it.end <= time))?;
        Some(slice.start.max(time)..slice.end)
    }
}
