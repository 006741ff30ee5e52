//! Adds samples and watchpoint hits to the tallies of their lines.

use c2c_model::{
    AccessKind, Address, Batch, CodeContext, Hit, MemoryLine, Operand, Owner, Pace, Pid, Processes,
    SampleRow, Sampled, Site, Stack, Time,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::sites::{Sites, executable};
use super::tally::{
    AccessInfo, AccessKey, AccessTally, Accessor, LinePlace, LineTally, SampleTally,
};
use crate::constants::OVERLAP;

/// What watchpoints have shown of list walks, whose timer samples give only the next node.
#[derive(Debug, Default)]
pub struct ListWalks {
    /// The line and offset that a load read, keyed by the load and by the line and offset that its
    /// result led to.
    pub predecessors: FxHashMap<(Site, MemoryLine, i8), (MemoryLine, i8)>,
    /// The loads that took part in a confirming window.
    pub loads: FxHashSet<Site>,
}

/// The line of an access, and the next one too if the access straddles them.
type AccessedLines = [Option<MemoryLine>; 2];

/// A tally, with what is needed to find the line and the instruction of each new sample.
pub struct TallyWriter<'a> {
    pub processes: &'a Processes,
    pub sites: &'a mut Sites,
    pub tally: &'a mut SampleTally,
}

impl TallyWriter<'_> {
    /// Adds a batch. `rows` replace its own, and have each late sample at an access.
    pub fn add_batch(&mut self, batch: &Batch, rows: &[SampleRow], pace: Pace, walks: &ListWalks) {
        let (mut timed, periods) = (Vec::new(), u64::from(pace.periods()));
        for row in rows {
            self.count_time(row, row.count * periods);
            let lines = self.add_row(row, row.count * periods, walks);
            if let Sampled::Access(operand) = row.sampled {
                timed.extend(lines.into_iter().flatten().map(|line| (row, line, operand.kind)));
            }
        }
        self.count_overlaps(timed);
        self.tally.end = self.tally.end.max(batch.time);
        self.tally.timer_samples += batch.timer_samples;
        self.tally.periods += (batch.timer_samples.total - batch.timer_samples.lost) * periods;
        self.tally.hardware_samples += batch.hardware_samples;
        self.tally.hardware += &batch.hardware;
    }

    pub fn add_hit(&mut self, id: MemoryLine, hit: &Hit, walks: &mut ListWalks) {
        let Hit { time, pid, tid, cpu, code, operand, exact, .. } = *hit;
        let info = decoded(operand, exact, hit.context);
        let (who, mut address) = (Accessor { pid, tid, cpu, code }, operand.address);
        let mut key = self.key(who, [&hit.stack, &hit.returns], address, info, time);
        let size = self.processes.line_size();
        if self.processes.line(pid, address, time) != id {
            address = address.plus(size.bytes());
            key.offset = key.offset.wrapping_sub_unsigned(size.bytes() as u8);
        }
        if let Some(next) = hit.leads_to {
            let offset = size.offset_of(next).cast_signed();
            let led_to = (key.site.clone(), self.processes.line(pid, next, time), offset);
            walks.predecessors.insert(led_to, (id, key.offset));
            walks.loads.insert(key.site.clone());
        }
        self.used_line(who, id, address, time).rows.entry(key).or_default().watch_hits += 1;
    }

    pub fn site(&mut self, pid: Pid, code: Address, time: Time) -> Site {
        self.sites.site(self.processes, pid, code, time)
    }

    fn count_time(&mut self, row: &SampleRow, periods: u64) {
        let thread = self.tally.threads.entry(row.tid).or_default();
        if thread.name.is_none() {
            thread.name = self.processes.thread_name(row.tid).cloned();
        }
        if matches!(row.sampled, Sampled::Hardware { .. }) {
            return;
        }
        thread.samples += row.count;
        thread.periods += periods;
        let path = executable(self.processes, row.pid, row.first);
        thread.process = Some((row.pid, path.clone()));
        let executable = self.tally.executables.entry(path).or_default();
        executable.samples += row.count;
        executable.in_parallel += row.in_parallel;
        executable.periods += periods;
        if row.sampled == Sampled::Unstalled {
            executable.unstalled += row.count;
        }
        let unresolved = &mut self.tally.unresolved;
        *match row.sampled {
            Sampled::Early => &mut unresolved.early,
            Sampled::Undecodable => &mut unresolved.undecodable,
            Sampled::Unresolved => &mut unresolved.overwritten,
            _ => return,
        } += row.count;
        executable.unresolved += row.count;
    }

    /// Adds a row to the lines that it accessed, and returns them.
    fn add_row(&mut self, row: &SampleRow, periods: u64, walks: &ListWalks) -> AccessedLines {
        let SampleRow { pid, tid, cpu, code, first: time, count, .. } = *row;
        let (size, mut tally) = (self.processes.line_size(), AccessTally::default());
        let (mut address, info) = match row.sampled {
            Sampled::Elsewhere | Sampled::Unstalled => return [None; 2],
            Sampled::Unresolved | Sampled::Undecodable => return [None; 2],
            Sampled::Early => {
                let site = self.site(pid, code, time);
                self.tally.sites.entry(site).or_default().early += count;
                return [None; 2];
            }
            Sampled::Access(it) | Sampled::Chase(it) | Sampled::Nearby { operand: it, .. } => {
                (it.address, decoded(it, true, CodeContext::default()))
            }
            Sampled::Hardware { address, class, cycles, physical } => {
                tally.cycles = cycles;
                let physical = size.line_of(physical.unwrap_or_default());
                (address, AccessInfo::Hardware { class, physical })
            }
        };
        let who = Accessor { pid, tid, cpu, code };
        let mut key = self.key(who, [&row.stack, &row.returns], address, info, time);
        let mut id = self.processes.line(pid, address, time);
        tally.samples = count;
        if let Sampled::Chase(_) = row.sampled {
            (tally.samples, tally.chased) = (0, count);
            if let Some(&(line, offset)) =
                walks.predecessors.get(&(key.site.clone(), id, key.offset))
                && let Some(&place) = self.processes.addresses_of(line, pid).first()
            {
                (id, key.offset, address) = (line, offset, place);
            }
        }
        if !key.is_hardware() {
            self.tally.sites.entry(key.site.clone()).or_default().resolved += count;
        }
        let mut next = None;
        if let Sampled::Access(operand) = row.sampled
            && let Some(last) = size.straddled(address, operand.size)
        {
            if operand.is_atomic {
                self.tally.sites.entry(key.site.clone()).or_default().split_locks += periods;
            }
            // Either line may be the one that it waits for.
            let offset = key.offset.wrapping_sub_unsigned(size.bytes() as u8);
            let id = *next.insert(self.processes.line(pid, last, time));
            let key = AccessKey { offset, ..key.clone() };
            self.used_line(who, id, last, time).add_samples(key, tally);
        }
        match row.sampled {
            // The address may be that of the node before, which no sample has shown.
            Sampled::Chase(_) => self.line(id, pid, address, time),
            _ => self.used_line(who, id, address, time),
        }
        .add_samples(key, tally);
        [Some(id), next]
    }

    /// Counts the samples on each line that were close in time to another thread's.
    fn count_overlaps(&mut self, mut timed: Vec<(&SampleRow, MemoryLine, AccessKind)>) {
        timed.sort_by_key(|(row, ..)| row.first);
        let mut earlier = FxHashMap::<_, Vec<(&SampleRow, AccessKind)>>::default();
        for (row, id, kind) in timed {
            let others = earlier.entry(id).or_default();
            let overlap = others.iter().rev().take(16).find(|(other, other_kind)| {
                other.tid != row.tid
                    && other.cpu != row.cpu
                    && (kind.writes() || other_kind.writes())
                    && were_close(other, row)
            });
            if let (Some((other, _)), Some(line)) = (overlap, self.tally.lines.get_mut(&id)) {
                line.overlaps += row.count.min(other.count);
            }
            others.push((row, kind));
        }
    }

    fn key(
        &mut self,
        who: Accessor,
        stacks: [&Option<Stack>; 2],
        address: Address,
        info: AccessInfo,
        time: Time,
    ) -> AccessKey {
        let [callers, returns] = stacks
            .map(|stack| Some(self.sites.callers(self.processes, who.pid, stack.as_ref()?, time)));
        AccessKey {
            who: Some(who),
            site: self.site(who.pid, who.code, time),
            callers,
            returns,
            offset: self.processes.line_size().offset_of(address).cast_signed(),
            info,
        }
    }

    /// Returns a line's tally. For shared memory, it also notes at which address the thread has it.
    fn used_line(
        &mut self,
        who: Accessor,
        id: MemoryLine,
        at: Address,
        time: Time,
    ) -> &mut LineTally {
        let start = self.processes.line_size().line_of(at);
        let line = self.line(id, who.pid, at, time);
        if matches!(id.owner, Owner::File(_)) {
            line.addresses.insert(who.tid, start);
        }
        line
    }

    /// Returns a line's tally. If that is new, it notes what the process has mapped at the address.
    pub fn line(&mut self, id: MemoryLine, pid: Pid, at: Address, time: Time) -> &mut LineTally {
        self.tally.lines.entry(id).or_insert_with(|| {
            let process = self.processes.at(pid, time).filter(|_| !at.is_kernel());
            let space = process.map(|process| &process.space);
            LineTally::new(LinePlace {
                address: self.processes.line_size().line_of(at),
                mapping: space.and_then(|space| space.at(at, time)).cloned(),
                image: space.and_then(|space| space.image_below(at, time)).cloned(),
            })
        })
    }
}

/// Returns whether two rows, the earlier first, have samples that were taken at nearly the same
/// time. Only the times of a row's ends are known, unless it has samples all along.
fn were_close(earlier: &SampleRow, later: &SampleRow) -> bool {
    let is_dense = |row: &SampleRow| {
        row.last.since(row.first) / 20 <= OVERLAP.saturating_mul(row.count as u32)
    };
    let near = |a: Time, b: Time| a.since(b).max(b.since(a)) <= OVERLAP;
    let is_near_later = |end| near(end, later.first) || near(end, later.last);
    is_near_later(earlier.first)
        || is_near_later(earlier.last)
        || later.first <= earlier.last && is_dense(earlier) && is_dense(later)
}

fn decoded(operand: Operand, exact: bool, context: CodeContext) -> AccessInfo {
    let CodeContext { outcome, sweeps, .. } = context;
    AccessInfo::Decoded { size: exact.then_some(operand.size), kind: operand.kind, outcome, sweeps }
}
