//! Keeps the target's data out of observations.
//!
//! Three things that pass for addresses can be data instead: what a load left in the register that
//! held its own address, what a misjudged instruction's registers add up to, and what a stack walk
//! finds in code without frame pointers. So a value is kept only if it points into the kernel, or
//! into a mapping of its process.

use std::hash::{BuildHasher, RandomState};

use c2c_model::{
    Address, Batch, Pid, Processes, RecentSample, SampleRow, Sampled, Samples, Stack, Tid, Time,
};

/// No user address has this bit or a higher one.
const BEYOND_USER_MEMORY: u64 = 1 << 56;
/// No kernel address is lower, with any number of levels of page tables.
const KERNEL_START: u64 = 0xff << 56;

/// Answers as [`c2c_model::LiveSource::has_page`] does.
type HasPage<'a> = &'a mut dyn FnMut(Pid, Tid, Address) -> bool;

/// Takes each value that is no address out of a batch. A loaded one gets a token in its place, and
/// equal values get equal tokens, which is all that the analysis needs of them. The key is random,
/// and is never stored.
#[derive(Default)]
pub struct AddressScrubber(RandomState);

impl AddressScrubber {
    /// Scrubs a batch. `processes` must know the mappings that its samples could use.
    pub fn scrub(&self, batch: &mut Batch, processes: &Processes, has_page: HasPage) {
        batch.rows.retain_mut(|row| {
            let SampleRow { pid, tid, code, first: time, count, .. } = *row;
            let seen = ValueContext { processes, pid, tid, code, time };
            [&mut row.stack, &mut row.returns].into_iter().flatten().for_each(|it| seen.cut(it));
            match &mut row.sampled {
                Sampled::Chase(operand) => self.scrub_loaded(&mut operand.address, seen),
                Sampled::Access(operand) | Sampled::Nearby { operand, .. }
                    if !seen.may_access(operand.address, has_page) =>
                {
                    row.sampled = Sampled::Unresolved;
                    count_as_unresolved(&mut batch.timer_samples, count);
                }
                // A prefetch can be of any value, but only memory comes from another core's cache.
                Sampled::Hardware { address, class, .. }
                    if !(class.proves_sharing()
                        || address.0 >= KERNEL_START
                        || seen.may_access(*address, has_page)) =>
                {
                    count_as_unresolved(&mut batch.hardware_samples, count);
                    return false;
                }
                _ => {}
            }
            true
        });
        // A hit's own address is that of a watched word, which the trap proves to be memory.
        let windows = batch.visits.iter_mut().flat_map(|visit| &mut visit.windows);
        for hit in windows.flat_map(|window| &mut window.hits) {
            let seen = ValueContext {
                processes,
                pid: hit.pid,
                tid: hit.tid,
                code: hit.code,
                time: hit.time,
            };
            hit.leads_to.iter_mut().for_each(|next| self.scrub_loaded(next, seen));
            [&mut hit.stack, &mut hit.returns].into_iter().flatten().for_each(|it| seen.cut(it));
        }
    }

    fn scrub_loaded(&self, value: &mut Address, seen: ValueContext) {
        if !seen.is_mapped(*value) {
            *value = Address(BEYOND_USER_MEMORY | (self.0.hash_one(*value) % BEYOND_USER_MEMORY));
        }
    }
}

fn count_as_unresolved(samples: &mut Samples, count: u64) {
    let moved = count.min(samples.on_lines);
    samples.on_lines -= moved;
    samples.unresolved += moved;
}

/// Takes away a sample's address if that is data. Where there is no memory there is nothing to
/// watch, so it needs no token.
pub fn scrub_recent(sample: &mut RecentSample, processes: &Processes, has_page: HasPage) {
    let RecentSample { pid, tid, code, time, loaded, .. } = *sample;
    let seen = ValueContext { processes, pid, tid, code, time };
    sample.address.take_if(|it| match loaded {
        true => !seen.is_mapped(*it),
        false => !seen.may_access(*it, has_page),
    });
}

/// Where and when a value was seen.
#[derive(Clone, Copy)]
struct ValueContext<'a> {
    processes: &'a Processes,
    pid: Pid,
    tid: Tid,
    code: Address,
    time: Time,
}

impl ValueContext<'_> {
    fn is_mapped(self, value: Address) -> bool {
        self.processes.mapping(self.pid, value, self.time).is_some()
    }

    /// Returns whether the instruction can have accessed memory there. Not every mapping is known,
    /// since no event reports the moves of `mremap`, so the page tables have the last word.
    fn may_access(self, value: Address, has_page: HasPage) -> bool {
        match value.0 {
            KERNEL_START.. => self.code.is_kernel(),
            BEYOND_USER_MEMORY.. => false,
            _ => self.is_mapped(value) || has_page(self.pid, self.tid, value),
        }
    }

    /// Ends a stack before its first caller that is not code. The kernel never calls user code.
    fn cut(self, stack: &mut Stack) {
        let is_code = |[callee, caller]: &[Address; 2]| match caller.is_kernel() {
            true => callee.is_kernel(),
            false => {
                let call = Address(caller.0.saturating_sub(1));
                self.processes.mapping(self.pid, call, self.time).is_some_and(|it| it.executable)
            }
        };
        if let Some(last) = stack.array_windows().position(|pair| !is_code(pair)) {
            *stack = stack[..=last].into();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use c2c_model::*;

    use super::AddressScrubber;
    use crate::tests::scripts::{CODE, row};

    const HEAP: u64 = 0x50_0000;
    /// It is in the page tables, and in no known mapping.
    const MOVED: u64 = 0x7f00_0000_0000;
    const CARD: u64 = 4111_1111_1111_1111;

    fn scrubbed(samples: &[Sampled], stack: &[u64]) -> Batch {
        let mut processes = Processes::default();
        for (start, executable) in [(CODE, true), (HEAP, false)] {
            let (start, end, memory) = (Address(start), Address(start + 4096), Memory::Anonymous);
            let mapping = Mapping { start, end, offset: 0, shared: false, executable, memory };
            let kind = EventKind::Map(Arc::new(mapping));
            processes.apply(&Event { time: Time(0), pid: Pid(1), tid: Tid(1), kind });
        }
        let stack = Some(stack.iter().copied().map(Address).collect::<Stack>());
        let row = |&sampled| SampleRow { sampled, stack: stack.clone(), ..row(0, "Ar0", 1) };
        let total = samples.len() as u64;
        let counted = Samples { total, on_lines: total, ..Samples::default() };
        let mut batch = Batch {
            rows: samples.iter().map(row).collect(),
            timer_samples: counted,
            hardware_samples: counted,
            ..Batch::default()
        };
        AddressScrubber::default()
            .scrub(&mut batch, &processes, &mut |_, _, address| address.0 == MOVED);
        batch
    }

    fn sampled(rows: &[SampleRow]) -> Vec<Sampled> {
        rows.iter().map(|row| row.sampled).collect()
    }

    fn at(address: u64) -> Operand {
        Operand { address: Address(address), size: 8, kind: AccessKind::Load, is_atomic: false }
    }

    #[test]
    fn addresses_stay_and_equal_data_gets_equal_tokens() {
        let addresses = [Sampled::Chase(at(HEAP + 8)), Sampled::Access(at(MOVED))];
        assert_eq!(sampled(&scrubbed(&addresses, &[]).rows), addresses);

        let text = u64::from_le_bytes(*b"password");
        let data = [1234, 1234, 1235, text].map(|value| Sampled::Chase(at(value)));
        let rows = scrubbed(&data, &[]).rows;
        assert!(rows.iter().zip(data).all(|(row, sampled)| row.sampled != sampled));
        assert!(rows[0] == rows[1] && rows[1] != rows[2]);
        assert_ne!(scrubbed(&data, &[]).rows, rows, "each run has a key of its own");
    }

    #[test]
    fn an_access_to_no_memory_loses_its_address_and_counts_as_unresolved() {
        let values = [1234, CARD, u64::from_le_bytes(*b"password"), CARD.wrapping_neg()];
        let batch = scrubbed(&values.map(|it| Sampled::Access(at(it))), &[]);
        assert_eq!(sampled(&batch.rows), [Sampled::Unresolved; 4]);
        assert_eq!((batch.timer_samples.on_lines, batch.timer_samples.unresolved), (0, 4));

        let prefetches = [HEAP, CARD].map(|address| Sampled::Hardware {
            address: Address(address),
            class: Default::default(),
            cycles: 0,
            physical: None,
        });
        let batch = scrubbed(&prefetches, &[]);
        assert_eq!(sampled(&batch.rows), prefetches[..1]);
        assert_eq!((batch.hardware_samples.on_lines, batch.hardware_samples.unresolved), (1, 1));
    }

    #[test]
    fn a_stack_ends_where_it_stops_being_code() {
        let kernel = 0xffff_ffff_8100_0000;
        let kept = |stack: &[u64]| {
            scrubbed(&[Sampled::Elsewhere], stack).rows[0].stack.as_ref().unwrap().len()
        };
        assert_eq!(kept(&[kernel, kernel + 9, CODE + 9, CODE + 20]), 4);
        assert_eq!(kept(&[CODE, CODE + 9, HEAP + 8, CODE + 20]), 2);
        assert_eq!(kept(&[CODE, u64::MAX - 5]), 1);
    }
}
