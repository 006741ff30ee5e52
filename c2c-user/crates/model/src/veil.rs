//! Keeps the target's data out of observations.
//!
//! Three things that pass for addresses can be data instead: what a load left in the register that
//! held its own address, what a misjudged instruction's registers add up to, and what a stack walk
//! finds in code without frame pointers.

use std::hash::{BuildHasher, RandomState};

use crate::{Address, Batch, Pid, Processes, RecentSample, Sampled, Stack, Time};

/// No user address has this bit or a higher one.
const BEYOND_USER_MEMORY: u64 = 1 << 56;

/// Puts a token in place of each value that is no address. Equal values get equal tokens, which is
/// all that the analysis needs. The key is random, and is never stored.
#[derive(Default)]
pub struct Veil(RandomState);

impl Veil {
    /// `processes` must know the mappings that the batch's samples could use.
    pub fn cover(&self, batch: &mut Batch, processes: &Processes) {
        for row in &mut batch.rows {
            let place = Place { processes, pid: row.pid, code: row.code, time: row.first };
            let loaded = matches!(row.sampled, Sampled::Chase(_));
            if let Sampled::Access(operand)
            | Sampled::Chase(operand)
            | Sampled::Nearby { operand, .. } = &mut row.sampled
            {
                self.cover_value(&mut operand.address, loaded, place);
            }
            [&mut row.stack, &mut row.returns].into_iter().flatten().for_each(|it| place.cut(it));
        }
        let windows = batch.visits.iter_mut().flat_map(|visit| &mut visit.windows);
        for hit in windows.flat_map(|window| &mut window.hits) {
            let place = Place { processes, pid: hit.pid, code: hit.code, time: hit.time };
            hit.leads_to.iter_mut().for_each(|next| self.cover_value(next, true, place));
            [&mut hit.stack, &mut hit.returns].into_iter().flatten().for_each(|it| place.cut(it));
        }
    }

    fn cover_value(&self, value: &mut Address, loaded: bool, place: Place) {
        if !place.is_address(*value, loaded) {
            *value = Address(BEYOND_USER_MEMORY | (self.0.hash_one(*value) % BEYOND_USER_MEMORY));
        }
    }
}

impl RecentSample {
    /// Where there is no memory there is nothing to watch, so this needs no token.
    pub fn forget_data(&mut self, processes: &Processes) {
        let Self { pid, code, time, loaded, .. } = *self;
        self.address.take_if(|it| !Place { processes, pid, code, time }.is_address(*it, loaded));
    }
}

/// Where and when a value was seen.
#[derive(Clone, Copy)]
struct Place<'a> {
    processes: &'a Processes,
    pid: Pid,
    code: Address,
    time: Time,
}

impl Place<'_> {
    /// An access needs no known mapping, since no event reports the moves of `mremap`.
    fn is_address(self, value: Address, loaded: bool) -> bool {
        let is_possible =
            value.0 < BEYOND_USER_MEMORY || self.code.is_kernel() && value.is_kernel();
        is_possible && (!loaded || self.processes.mapping(self.pid, value, self.time).is_some())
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

    use crate::*;

    const CODE: u64 = 0x40_0000;
    const HEAP: u64 = 0x50_0000;

    fn covered(samples: &[Sampled], stack: &[u64]) -> Vec<Row> {
        let mut processes = Processes::default();
        for (start, executable) in [(CODE, true), (HEAP, false)] {
            let (start, end) = (Address(start), Address(start + 4096));
            let mapping = Mapping {
                start,
                end,
                offset: 0,
                shared: false,
                executable,
                memory: Memory::Anonymous,
            };
            let kind = EventKind::Map(Arc::new(mapping));
            processes.apply(&Event { time: Time(0), pid: Pid(1), tid: Tid(1), kind });
        }
        let row = |&sampled| Row {
            pid: Pid(1),
            tid: Tid(1),
            cpu: Cpu(0),
            first: Time(1),
            last: Time(1),
            code: Address(CODE),
            stack: Some(stack.iter().copied().map(Address).collect()),
            returns: None,
            count: 1,
            in_parallel: 0,
            sampled,
        };
        let mut batch = Batch { rows: samples.iter().map(row).collect(), ..Batch::default() };
        Veil::default().cover(&mut batch, &processes);
        batch.rows
    }

    fn at(address: u64) -> Operand {
        Operand {
            address: Address(address),
            size: 8,
            kind: Kind::Load,
            atomicity: Atomicity::Plain,
        }
    }

    #[test]
    fn addresses_stay_and_equal_data_gets_equal_tokens() {
        let addresses = [Sampled::Chase(at(HEAP + 8)), Sampled::Access(at(0x7f00_0000_0000))];
        assert_eq!(Vec::from_iter(covered(&addresses, &[]).iter().map(|it| it.sampled)), addresses);

        let text = u64::from_le_bytes(*b"password");
        let data = [
            Sampled::Chase(at(1234)),
            Sampled::Chase(at(1234)),
            Sampled::Chase(at(1235)),
            Sampled::Access(at(text)),
        ];
        let rows = covered(&data, &[]);
        assert!(rows.iter().zip(data).all(|(row, sampled)| row.sampled != sampled));
        assert!(rows[0] == rows[1] && rows[1] != rows[2]);
        assert_ne!(covered(&data, &[]), rows, "each run has a key of its own");
    }

    #[test]
    fn a_stack_ends_where_it_stops_being_code() {
        let kernel = 0xffff_ffff_8100_0000;
        let kept =
            |stack: &[u64]| covered(&[Sampled::Elsewhere], stack)[0].stack.as_ref().unwrap().len();
        assert_eq!(kept(&[kernel, kernel + 9, CODE + 9, CODE + 20]), 4);
        assert_eq!(kept(&[CODE, CODE + 9, HEAP + 8, CODE + 20]), 2);
        assert_eq!(kept(&[CODE, u64::MAX - 5]), 1);
    }
}
