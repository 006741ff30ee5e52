//! Files a batch's rows under their lines.

use std::time::Duration;

use c2c_model::{Address, Atomicity, Kind, Operand, Pid, Row, Sampled, Stack, Time};
use rustc_hash::FxHashMap;

use super::Profile;
use super::sites::UNKNOWN_EXECUTABLE;
use super::spot::Spot;
use super::tally::{LineTally, Place, RowKey, RowTally, Touch, Who};

/// Timer samples this close together may have been simultaneous use.
const OVERLAP: Duration = Duration::from_millis(2);

impl Profile {
    pub(super) fn add_rows(&mut self, rows: &[Row]) {
        let mut timed = Vec::new();
        for row in rows {
            self.count_time(row);
            if let Some(line) = self.add_row(row)
                && let Sampled::Access(operand) = row.sampled
            {
                timed.push((row, line, operand.kind));
            }
        }
        self.count_overlaps(timed);
    }

    fn count_time(&mut self, row: &Row) {
        let thread = self.open.threads.entry(row.tid).or_default();
        if thread.name.is_none() {
            thread.name = self.processes.thread_name(row.tid).cloned();
        }
        if matches!(row.sampled, Sampled::Hardware { .. }) {
            return;
        }
        thread.samples += row.count;
        let path = self.processes.at(row.pid, row.first).and_then(|process| process.executable());
        let path = path.cloned().unwrap_or_else(|| UNKNOWN_EXECUTABLE.into());
        let executable = self.open.executables.entry(path).or_default();
        executable.samples += row.count;
        executable.in_parallel += row.in_parallel;
        if matches!(row.sampled, Sampled::Early | Sampled::Unresolved) {
            executable.unresolved += row.count;
        }
    }

    fn add_row(&mut self, row: &Row) -> Option<Spot> {
        let Row { pid, tid, cpu, code, first: time, count, .. } = *row;
        let (address, touch, mut tally) = match row.sampled {
            Sampled::Elsewhere | Sampled::Unresolved => return None,
            Sampled::Early => {
                let site = self.sites.site(&self.processes, pid, code, time);
                self.open.sites.entry(site).or_default().early += count;
                return None;
            }
            Sampled::Access(operand) | Sampled::Chase(operand) => {
                (operand.address, decoded(operand, true), RowTally::default())
            }
            Sampled::Hardware { address, class, cycles, physical } => {
                let physical = physical.unwrap_or_default().line();
                (
                    address,
                    Touch::Hardware { class, physical },
                    RowTally { cycles, ..RowTally::default() },
                )
            }
        };
        let mut key =
            self.key(Who { pid, tid, cpu, code }, [&row.stack, &row.returns], address, touch, time);
        let (mut id, mut address) = (self.processes.line(pid, address, time), address);
        tally.samples = count;
        if let Sampled::Chase(_) = row.sampled {
            (tally.samples, tally.chased) = (0, count);
            if let Some(&(line, offset)) =
                self.proof.predecessors.get(&(key.site.clone(), id, key.offset))
            {
                (id, key.offset) = (line, offset);
                address = self.processes.address_of(line, pid)?;
            }
        }
        if !key.is_hardware() {
            self.open.sites.entry(key.site.clone()).or_default().resolved += count;
        }
        let line = self.line(id, pid, address, time);
        match touch {
            Touch::Decoded { .. } => line.timer_samples += count,
            Touch::Hardware { class, .. } if class.proves_sharing() => line.transfers += count,
            Touch::Hardware { .. } => {}
        }
        *line.rows.entry(key).or_default() += tally;
        Some(id)
    }

    fn count_overlaps(&mut self, mut timed: Vec<(&Row, Spot, Kind)>) {
        timed.sort_by_key(|(row, ..)| row.first);
        let mut earlier: FxHashMap<Spot, Vec<(&Row, Kind)>> = FxHashMap::default();
        for (row, id, kind) in timed {
            let others = earlier.entry(id).or_default();
            let overlap = others.iter().rev().take(16).find(|(other, other_kind)| {
                other.tid != row.tid
                    && other.cpu != row.cpu
                    && (kind.writes() || other_kind.writes())
                    && were_close(other, row)
            });
            if let (Some((other, _)), Some(line)) = (overlap, self.open.lines.get_mut(&id)) {
                line.overlaps += row.count.min(other.count);
            }
            others.push((row, kind));
        }
    }

    pub(super) fn key(
        &mut self,
        who: Who,
        stacks: [&Option<Stack>; 2],
        address: Address,
        touch: Touch,
        time: Time,
    ) -> RowKey {
        let [callers, returns] = stacks
            .map(|stack| Some(self.sites.callers(&self.processes, who.pid, stack.as_ref()?, time)));
        RowKey {
            who: Some(who),
            site: self.sites.site(&self.processes, who.pid, who.code, time),
            callers,
            returns,
            offset: address.offset_in_line(),
            touch,
        }
    }

    pub(super) fn line(
        &mut self,
        id: Spot,
        pid: Pid,
        address: Address,
        time: Time,
    ) -> &mut LineTally {
        self.open.lines.entry(id).or_insert_with(|| {
            let process = self.processes.at(pid, time).filter(|_| !address.is_kernel());
            let space = process.map(|process| &process.space);
            LineTally::new(Place {
                address: address.line(),
                mapping: space.and_then(|space| space.at(address, time)).cloned(),
                image: space.and_then(|space| space.image_below(address)).cloned(),
            })
        })
    }
}

/// Whether two rows, the earlier first, have samples that were taken at nearly the same time. Only
/// the times of a row's ends are known, unless it has samples all along.
fn were_close(earlier: &Row, later: &Row) -> bool {
    let is_dense =
        |row: &Row| row.last.since(row.first) / 20 <= OVERLAP.saturating_mul(row.count as u32);
    let near = |a: Time, b: Time| a.since(b).max(b.since(a)) <= OVERLAP;
    [earlier.first, earlier.last]
        .into_iter()
        .any(|end| near(end, later.first) || near(end, later.last))
        || later.first <= earlier.last && is_dense(earlier) && is_dense(later)
}

pub fn decoded(operand: Operand, exact: bool) -> Touch {
    let Operand { size, kind, atomicity, .. } = operand;
    Touch::Decoded { size: exact.then_some(size), kind, acquires: atomicity == Atomicity::Acquires }
}
