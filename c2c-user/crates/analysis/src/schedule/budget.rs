//! Limits the time that windows may take from the target.

use std::time::Duration;

use c2c_model::{Time, Watched, Window};
use rustc_hash::FxHashMap;

/// Windows may take this much from any one thread at once, so that a short program gets its
/// verdict.
const BURST: Duration = Duration::from_millis(20);
/// After that, they may take this share of its time.
const REFILL: f64 = 0.002;
/// Once a run is this old, they may take only half of that share.
const SETTLING: Duration = Duration::from_secs(10);
/// Urgent visits may overdraw the budget by this much.
const RESERVE: Duration = Duration::from_millis(15);
/// Slow traps make the burst and the reserve larger, so that they buy the same windows, but by no
/// more than this factor.
const MAX_SLOWDOWN: f64 = 10.0;
/// Our own work displaces one of the busy threads, so each loses a part of it. Sharing it among no
/// more than these keeps that work to a few percent of one CPU.
const MAX_SHARERS: usize = 32;

/// What the budget still pays for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Allowance {
    /// A first look at a line that takes much of a CPU's time, which must not go without because
    /// an earlier phase or program spent the budget.
    Urgent,
    Any,
}

/// The time that windows have taken from each thread and CPU, and that is not made up for yet, in
/// seconds.
#[derive(Default)]
pub struct WindowBudget {
    /// What every thread has lost to our own work.
    shared_debt: f64,
    /// What each thread has lost to traps. A CPU has a debt too, or each new thread would bring a
    /// new budget.
    debts: FxHashMap<Watched, f64>,
    slowdown: f64,
    started: Time,
    refilled: Time,
}

impl WindowBudget {
    pub fn new(now: Time) -> Self {
        Self { slowdown: 1.0, started: now, refilled: now, ..Self::default() }
    }

    /// Adapts the budget to a machine whose traps take so many times longer than usual.
    pub fn set_slowdown(&mut self, times: f64) {
        self.slowdown = times.min(MAX_SLOWDOWN);
    }

    pub fn refill(&mut self, now: Time) {
        let elapsed = now.since(std::mem::replace(&mut self.refilled, now));
        let rate = if now.since(self.started) < SETTLING { REFILL } else { REFILL / 2.0 };
        let earned = rate * elapsed.as_secs_f64();
        // A thread's two debts are paid from one income, the shared one first.
        let left = (earned - self.shared_debt).max(0.0);
        self.shared_debt = (self.shared_debt - earned).max(0.0);
        self.debts.retain(|_, debt| {
            *debt -= left;
            *debt > 0.0
        });
    }

    /// Returns which windows can be afforded on these places, or `None` if none can.
    pub fn allowance(&self, places: impl IntoIterator<Item = Watched>) -> Option<Allowance> {
        let own = places.into_iter().filter_map(|place| self.debts.get(&place).copied());
        let debt = self.shared_debt + own.fold(0.0, f64::max);
        let overdraft = debt / self.slowdown - BURST.as_secs_f64();
        let allowance = if overdraft < 0.0 { Allowance::Any } else { Allowance::Urgent };
        (overdraft < RESERVE.as_secs_f64()).then_some(allowance)
    }

    pub fn charge_own_time(&mut self, time: Duration, busy_cpus: usize) {
        self.shared_debt += time.as_secs_f64() / busy_cpus.clamp(1, MAX_SHARERS) as f64;
    }

    pub fn charge_traps(&mut self, window: &Window, trap: Duration) {
        for hit in &window.hits {
            for place in [Watched::Thread(hit.tid), Watched::Cpu(hit.cpu)] {
                *self.debts.entry(place).or_default() += trap.as_secs_f64();
            }
        }
        // Nothing says who took a trap at an unknown instruction.
        if window.hits.is_empty() {
            let traps: u32 = window.traps.iter().map(|(_, traps)| traps).sum();
            self.charge_own_time(trap * traps, window.armed.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use c2c_model::*;

    use super::*;
    use crate::tests::scripts::hits;

    fn traps(tid: u32, cpu: u16, count: usize) -> Window {
        let hit = Hit { tid: Tid(tid), cpu: Cpu(cpu), ..hits(0, "Ar0", 1).remove(0) };
        Window { hits: vec![hit; count], ..Window::default() }
    }

    #[test]
    fn a_thread_and_its_cpu_pay_for_its_traps_and_nobody_else_does() {
        let mut budget = WindowBudget::new(Time(0));
        let allowances = |budget: &WindowBudget| {
            [Watched::Thread(Tid(1)), Watched::Cpu(Cpu(3)), Watched::Thread(Tid(2))]
                .map(|it| budget.allowance([it]))
        };
        let (any, urgent) = (Some(Allowance::Any), Some(Allowance::Urgent));
        budget.charge_traps(&traps(1, 3, 25), Duration::from_millis(1));
        assert_eq!(allowances(&budget), [urgent, urgent, any]);
        budget.charge_traps(&traps(1, 3, 11), Duration::from_millis(1));
        assert_eq!(allowances(&budget), [None, None, any]);
        budget.refill(Time(0) + Duration::from_secs(9));
        assert_eq!(allowances(&budget), [any; 3]);
    }

    #[test]
    fn our_own_time_is_shared_among_the_busy_cpus() {
        let after = |busy_cpus| {
            let mut budget = WindowBudget::new(Time(0));
            budget.charge_own_time(Duration::from_millis(50), busy_cpus);
            budget.allowance([])
        };
        assert_eq!([1, 2, 16].map(after), [None, Some(Allowance::Urgent), Some(Allowance::Any)]);
    }
}
