//! Which thread runs when. Each CPU takes its own threads in turn, and none migrates.

use std::ops::Range;

use fastrand::Rng;

use crate::machine::Nanoseconds;
use crate::program::SimProgram;

const TIME_SLICE: Nanoseconds = 3e6;

/// The stretches in which each thread runs, in order.
pub struct Timetable {
    by_thread: Vec<Vec<Range<Nanoseconds>>>,
    by_cpu: Vec<Vec<(Range<Nanoseconds>, usize)>>,
}

struct Waiting {
    thread: usize,
    ready: Nanoseconds,
    /// Until it sleeps.
    work_left: Nanoseconds,
}

impl Timetable {
    pub fn new(program: &SimProgram, end: Nanoseconds, rng: &mut Rng) -> Self {
        let mut draw = |mean_ms: u32| -f64::from(mean_ms) * 1e6 * (1.0 - rng.f64()).ln();
        let mut spell = |thread: usize, after: Nanoseconds| match program.threads[thread].duty {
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
            let mut queue: Vec<_> = own.map(|thread| spell(thread, 0.0)).collect();
            let (mut now, mut stints) = (0.0f64, Vec::<(Range<_>, _)>::new());
            while now < end
                && let Some(next) = queue.iter_mut().min_by(|a, b| a.ready.total_cmp(&b.ready))
            {
                let (start, length) = (now.max(next.ready), next.work_left.min(TIME_SLICE));
                now = start + length;
                match stints.last_mut() {
                    Some((last, thread)) if *thread == next.thread && last.end == start => {
                        last.end = now
                    }
                    _ => stints.push((start..now, next.thread)),
                }
                (next.ready, next.work_left) = (now, next.work_left - length);
                if next.work_left <= 0.0 {
                    *next = spell(next.thread, now);
                }
            }
            stints.iter().for_each(|(stint, thread)| by_thread[*thread].push(stint.clone()));
            by_cpu.push(stints);
        }
        Self { by_thread, by_cpu }
    }

    pub fn running(&self, cpu: usize, time: Nanoseconds) -> Option<usize> {
        let stints = &self.by_cpu[cpu];
        let (stint, thread) = stints.get(stints.partition_point(|(it, _)| it.end <= time))?;
        stint.contains(&time).then_some(*thread)
    }

    /// The thread's next stretch of running, from `time` on.
    pub fn next_stint(&self, thread: usize, time: Nanoseconds) -> Option<Range<Nanoseconds>> {
        let stints = &self.by_thread[thread];
        let stint = stints.get(stints.partition_point(|it| it.end <= time))?;
        Some(stint.start.max(time)..stint.end)
    }
}
