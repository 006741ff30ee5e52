//! Lays a scenario out on one machine, and gives each thread its CPU, ids and addresses.

use std::ops::Range;

use anyhow::{Result, ensure};
use c2c_model::{Address, Cpu, Operand, Pid, Tid};
use rustc_hash::FxHashMap;

use crate::machine::{CpuTopology, Nanoseconds, SimSetup};
use crate::scenario::{LoopStep, Order, Pinning, Scenario, SleepPattern, Team};

pub const CODE: Range<Address> = Address(0x40_0000)..Address(0x50_0000);
pub const DATA: Range<Address> = Address(1 << 40)..Address(1 << 47);
/// The distance between the memory of one copy of a scenario and the next.
const COPY_BYTES: u64 = 1 << 32;
const FIRST_PID: u32 = 100;
const MAX_THREADS: usize = 20_000;
/// This bounds the table of which threads use which lines.
const MAX_LINE_USES: u64 = 20_000_000;
/// The time of a plain access to a line that is in the cache.
const HIT: Nanoseconds = 0.5;
/// The time of a locked access across two lines. That it holds up other CPUs is not modelled.
const SPLIT_LOCK: Nanoseconds = 1000.0;

/// A cache line of one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LineId {
    pub pid: Pid,
    pub address: Address,
}

/// A scenario's threads, placed on the CPUs of one machine.
pub struct SimProgram {
    pub topology: CpuTopology,
    pub threads: Vec<SimThread>,
    users: FxHashMap<LineId, LineUsers>,
}

/// The threads that use one line.
#[derive(Default)]
pub struct LineUsers {
    /// Indexes into [`SimProgram::threads`].
    pub threads: Vec<usize>,
    pub any_writes: bool,
}

/// One simulated thread, and the loop that it runs.
pub struct SimThread {
    pub pid: Pid,
    pub cpu: Cpu,
    /// An index into the scenario's teams.
    pub team: usize,
    pub is_background: bool,
    pub duty: Option<SleepPattern>,
    pub turn: Option<Nanoseconds>,
    pub wait: Nanoseconds,
    pub accesses: Vec<ThreadStep>,
    first_tid: Tid,
    is_renewed: bool,
}

/// One step of one thread's loop, with its instruction and the memory that it accesses.
#[derive(Clone, Copy)]
pub struct ThreadStep {
    pub step: LoopStep,
    pub code: Address,
    /// The time that the access takes if the line is in the cache.
    pub hit: Nanoseconds,
    base: Address,
    /// The thread's number in its team, and the team's size.
    member: (u64, u64),
}

impl SimProgram {
    pub fn new(scenario: &Scenario, topology: CpuTopology) -> Result<Self> {
        let mut program = Self { topology, threads: Vec::new(), users: FxHashMap::default() };
        let mut loads = vec![0u32; topology.cpus().into()];
        for copy in 0.. {
            let before = program.threads.len();
            for (index, team) in scenario.threads.iter().enumerate() {
                program.add_team(team, index, DATA.start.plus(copy * COPY_BYTES), &mut loads)?;
            }
            let each = program.threads.len() - before;
            ensure!(each > 0, "it has no threads");
            if !scenario.fill || program.threads.len() + each > loads.len() {
                break;
            }
        }
        program.list_users()?;
        Ok(program)
    }

    /// Lays a scenario out for a setup, which may change the line size and add loads from the
    /// stack.
    pub fn under(setup: &SimSetup, scenario: &Scenario, topology: CpuTopology) -> Result<Self> {
        let line_bytes = setup.line_bytes.unwrap_or(topology.line_bytes);
        let topology = CpuTopology { line_bytes, ..topology };
        match setup.lands_late {
            true => Self::new(&scenario.clone().with_stack_loads(), topology),
            false => Self::new(scenario, topology),
        }
    }

    pub fn users(&self, line: LineId) -> Option<&LineUsers> {
        self.users.get(&line)
    }

    pub fn line(&self, pid: Pid, address: Address) -> LineId {
        LineId { pid, address: self.topology.line_bytes.line_of(address) }
    }

    fn add_team(
        &mut self,
        team: &Team,
        index: usize,
        memory: Address,
        loads: &mut [u32],
    ) -> Result<()> {
        let topology = self.topology;
        let idle = loads.iter().filter(|load| **load == 0).count() as u16;
        let count = team.count.map_or(idle, u16::from);
        let total = self.threads.len() + usize::from(count);
        ensure!(total <= MAX_THREADS, "it has over {MAX_THREADS} threads");
        ensure!((1..=256).contains(&team.steps.len()), "a team needs 1 to 256 steps");
        for member in 0..count {
            let cpu = match team.on {
                Pinning::Spread => {
                    (0..topology.cpus()).min_by_key(|cpu| loads[usize::from(*cpu)]).unwrap_or(0)
                }
                Pinning::OneCpu => 0,
                Pinning::Siblings => member % topology.threads_per_core * topology.cores(),
                Pinning::Sockets => member % topology.sockets * topology.cores_per_socket,
            };
            loads[usize::from(cpu)] += 1;
            let access = |(step, number): (&LoopStep, u64)| {
                let own = u64::from(member) * u64::from(step.per_thread);
                let base = memory.plus(u64::from(step.at) + own);
                let hit = match topology.line_bytes.straddled(base, step.size) {
                    _ if !step.op.is_atomic() => HIT,
                    None => topology.atomic_ns,
                    Some(_) => SPLIT_LOCK,
                };
                let code = CODE.start.plus(4096 * index as u64 + 16 * number);
                ThreadStep { step: *step, code, hit, base, member: (member.into(), count.into()) }
            };
            let id = FIRST_PID + 1 + self.threads.len() as u32;
            self.threads.push(SimThread {
                pid: Pid(if team.forked { id } else { FIRST_PID }),
                cpu: Cpu(cpu),
                team: index,
                is_background: team.background,
                duty: team.duty,
                turn: team.turn_us.map(|it| f64::from(it.get()) * 1e3),
                wait: f64::from(team.wait_us) * 1e3,
                accesses: team.steps.iter().zip(0..).map(access).collect(),
                first_tid: Tid(id),
                is_renewed: team.renewed,
            });
        }
        Ok(())
    }

    fn list_users(&mut self) -> Result<()> {
        let (size, mut uses) = (self.topology.line_bytes, 0);
        for (index, thread) in self.threads.iter().enumerate() {
            for access in &thread.accesses {
                let LoopStep { size: bytes, rotate, op, .. } = access.step;
                ensure!(matches!(bytes, 1 | 2 | 4 | 8), "an access must have 1, 2, 4 or 8 bytes");
                let turns = if rotate == 0 { 1 } else { access.member.1 };
                for turn in 0..turns {
                    let first = size.line_of(access.address(turn, 0)).0;
                    let last = access.address(turn, access.elements() - 1).0;
                    uses += (last - first) / size.bytes() + 1;
                    ensure!(
                        uses <= MAX_LINE_USES,
                        "its threads use over {MAX_LINE_USES} lines between them"
                    );
                    for address in (first..=last).step_by(size.bytes() as usize).map(Address) {
                        let users =
                            self.users.entry(LineId { pid: thread.pid, address }).or_default();
                        users.any_writes |= op.kind().writes();
                        if users.threads.last() != Some(&index) {
                            users.threads.push(index);
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

impl SimThread {
    /// Returns the number of the turn that started last, and when it starts and ends.
    pub fn turn_at(&self, time: Nanoseconds) -> (u64, Range<Nanoseconds>) {
        let Some(length) = self.turn else { return (0, 0.0..f64::INFINITY) };
        let number = (time / (length + self.wait)).floor();
        let start = number * (length + self.wait);
        (number as u64, start..start + length)
    }

    pub fn tid_at(&self, time: Nanoseconds) -> Tid {
        self.tid_in(self.turn_at(time).0)
    }

    pub fn tid_in(&self, turn: u64) -> Tid {
        let generation = if self.is_renewed { turn as u32 } else { 0 };
        Tid(self.first_tid.0.wrapping_add(generation.wrapping_mul(MAX_THREADS as u32)))
    }
}

impl ThreadStep {
    pub fn elements(&self) -> u64 {
        self.step.walk.map_or(1, |walk| walk.count.get().into())
    }

    pub fn stride(&self) -> u64 {
        self.step.walk.map_or(1, |walk| walk.stride.get().into())
    }

    pub fn address(&self, turn: u64, element: u64) -> Address {
        let (member, team) = self.member;
        let block = if self.step.rotate == 0 { 0 } else { (member + turn) % team };
        self.base.plus(block * u64::from(self.step.rotate) + element * self.stride())
    }

    /// Returns whether the step goes through an array in order.
    pub fn sweeps(&self) -> bool {
        self.step.walk.is_some_and(|walk| walk.order == Order::Sweep)
    }

    pub fn operand(&self, address: Address) -> Operand {
        let LoopStep { op, size, .. } = self.step;
        Operand { address, size, kind: op.kind(), is_atomic: op.is_atomic() }
    }
}
