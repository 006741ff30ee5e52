//! Models which access a PMU samples, and what it reports about it.
//!
//! PEBS samples loads only if they are slow, and stores with no word on who had the line. IBS
//! samples any micro-op, so it seldom meets an access, and it reports `add [mem]` as a load.

use c2c_ebpf::class::{self, Class};
use c2c_model::AccessKind;
use fastrand::Rng;

use crate::machine::PmuKind;
use crate::simulation::Simulation;

/// In each nanosecond of the work between a scenario's accesses, a CPU runs this many micro-ops, of
/// which some are loads and stores.
const OTHER_OPS: f64 = 6.0;
const OTHER_LOADS: f64 = 1.5;
const OTHER_STORES: f64 = 0.1;
const OTHER_SLOW_LOADS: f64 = 1e-4;
const CYCLES_A_NANOSECOND: f64 = 3.0;

/// Values of `perf_mem_data_src`, as the kernel's drivers build them.
const NO_ACCESS: u64 = 0x1e_0508_0021;
const L1_LOAD: u64 = 0x102_6810_0142;
const LLC_LOAD: u64 = 0x106_6810_0842;
const LOCAL_HITM: u64 = 0x106_6880_0842;
const REMOTE_HITM: u64 = 0x136_6880_0042;
const STORE_HIT: u64 = 0x1e_0508_0144;
const STORE_MISS: u64 = 0x1e_0508_0184;
const LOCKED: u64 = 1 << 25;

/// A kind of hardware sampling event, named for what it counts.
#[derive(Clone, Copy, PartialEq)]
pub enum PmuEvent {
    SlowLoads,
    Stores,
    AnyOp,
}

impl PmuKind {
    pub fn events(self) -> &'static [PmuEvent] {
        match self {
            Self::Pebs => &[PmuEvent::SlowLoads, PmuEvent::Stores],
            Self::Ibs => &[PmuEvent::AnyOp],
        }
    }
}

/// The operation that a hardware event has sampled.
#[derive(Clone, Copy)]
pub struct PmuPick {
    /// The index of its step, or `None` for an operation that the scenario does not describe.
    pub step: Option<usize>,
    pub class: Class,
    pub cycles: u64,
}

impl PmuEvent {
    /// Picks at random one of the operations that this event counts in a round of a thread's loop.
    pub fn pick(self, sim: &Simulation, thread: usize, rng: &mut Rng) -> PmuPick {
        let (mut total, mut chosen) = (0.0, (None, NO_ACCESS, 0.0));
        let mut offer = |count: f64, step: Option<usize>, source: u64, latency: f64| {
            total += count;
            if count > 0.0 && rng.f64() * total < count {
                chosen = (step, source, latency);
            }
        };
        let steps = sim.program.threads[thread].accesses.iter().zip(&sim.costs[thread]);
        for (step, (access, cost)) in steps.enumerate() {
            let (op, work, step) = (access.step.op, f64::from(access.step.work_ns), Some(step));
            let lock = if op.is_atomic() { LOCKED } else { 0 };
            let (loads, stores, others): (_, _, &[_]) = match self {
                Self::SlowLoads => {
                    (op.kind() != AccessKind::Store, false, &[(OTHER_SLOW_LOADS, LLC_LOAD)])
                }
                Self::Stores => (false, op.kind().writes(), &[(OTHER_STORES, STORE_HIT)]),
                Self::AnyOp => (
                    op.kind() != AccessKind::Store,
                    op.kind() == AccessKind::Store,
                    &[
                        (OTHER_OPS - OTHER_LOADS - OTHER_STORES, NO_ACCESS),
                        (OTHER_LOADS, L1_LOAD),
                        (OTHER_STORES, STORE_HIT),
                    ],
                ),
            };
            others.iter().for_each(|&(rate, source)| offer(rate * work, None, source, 0.0));
            if loads {
                let latency = access.hit + cost.stall / cost.miss;
                offer(cost.local_hitm, step, LOCAL_HITM | lock, latency);
                offer(cost.remote_hitm, step, REMOTE_HITM | lock, latency);
                let clean_misses = cost.miss - cost.local_hitm - cost.remote_hitm;
                offer(clean_misses, step, LLC_LOAD | lock, latency);
                let hits = if self == Self::AnyOp { 1.0 - cost.miss } else { 0.0 };
                offer(hits, step, L1_LOAD | lock, 0.0);
            }
            if stores {
                // The load of a read-modify-write has fetched the line already.
                let misses = if op.kind() == AccessKind::Store { cost.miss } else { 0.0 };
                offer(misses, step, STORE_MISS, 0.0);
                offer(1.0 - misses, step, STORE_HIT | lock, 0.0);
            }
        }
        let (step, source, latency) = chosen;
        let cycles = (latency * CYCLES_A_NANOSECOND) as u64;
        PmuPick { step, class: Class::of(source, class::Op::Other), cycles }
    }
}
