//! Turns a line's rows into a report's accesses, which have no names yet.

use std::hash::Hash;
use std::path::Path;
use std::sync::Arc;

use c2c_model::{
    AccessPath, Address, Counters, DataPlace, Latencies, LineQuery, Memory, MemoryLine, Outcome,
    Owner, Text,
};
use c2c_report::{Access, HardwareAccess, Line, Report, Storage, rounded};
use rustc_hash::{FxHashMap, FxHashSet};

use super::types::LineEvidence;
use crate::count::{AccessInfo, AccessKey, AccessTally, CallerSites, LineTally};
use crate::waste::{LineCost, Operands};

/// Builds lines, one after another.
pub struct LineBuilder<'a> {
    summary: &'a Report,
    operands: Operands<'a>,
    /// A hot line has thousands of rows, and few of them differ in these, so they share them.
    counters: FxHashSet<Arc<Counters>>,
    physical: FxHashSet<Arc<[Address]>>,
}

/// A line that is to be built.
pub struct Wanted<'a> {
    pub id: MemoryLine,
    pub tally: &'a LineTally,
    /// It is unset for a line that only perf's tables need.
    pub cost: Option<&'a LineCost<'a>>,
    pub with_data: bool,
    pub is_tabled: bool,
}

/// A row with its [`rough_order`], and the index of its path.
type SortedRow<'a> = (u128, &'a AccessKey, &'a AccessTally, u32);

impl<'a> LineBuilder<'a> {
    pub fn new(summary: &'a Report, operands: Operands<'a>) -> Self {
        Self { summary, operands, counters: FxHashSet::default(), physical: FxHashSet::default() }
    }

    pub fn line(
        &mut self,
        &Wanted { id, tally, cost, with_data, is_tabled }: &Wanted,
    ) -> LineEvidence {
        let (mut paths, mut decoded, mut known) = (Vec::new(), Vec::new(), FxHashMap::default());
        let is_shown = |key: &AccessKey| self.summary.hardware.is_some() || !key.is_hardware();
        let mut rows = Vec::with_capacity(tally.rows.len());
        for (key, row) in tally.rows.iter().filter(|(key, _)| is_shown(key)) {
            let address = key.who.map(|who| who.code).unwrap_or_default();
            let like = (&key.site, address, key.offset, size(key), &key.callers, &key.returns);
            let path = *known.entry(like).or_insert_with(|| {
                let frames = [(address, key.site.clone())].into_iter().chain(key.calls().cloned());
                let (offset, size, frames) = (key.offset, size(key), frames.collect());
                paths.push(AccessPath { offset, size, frames, deferred: None });
                decoded.push(key.site.code.as_ref().and_then(|code| (self.operands)(code).0));
                paths.len() as u32 - 1
            });
            rows.push((rough_order(key), key, row, path));
        }
        let compare =
            |a: &SortedRow, b: &SortedRow| a.0.cmp(&b.0).then_with(|| order(a.1).cmp(&order(b.1)));
        rows.sort_unstable_by(compare);
        let count = rows.chunk_by(|a, b| a.0 == b.0).count();
        let (mut accesses, mut path_indexes) =
            (Vec::with_capacity(count), Vec::with_capacity(count));
        let mut total = Counters::default();
        for same in rows.chunk_by(|a, b| compare(a, b).is_eq()) {
            let mut access = self.access(same, decoded[same[0].3 as usize]);
            let mut layout = cost.iter().flat_map(|cost| &cost.layout);
            let index =
                layout.position(|bytes| !access.value_unused && bytes.overlaps(access.bytes()));
            access.advised_line = index.and_then(|index| index.try_into().ok());
            access.hardware.iter().for_each(|hardware| total += &hardware.counters);
            accesses.push(access);
            path_indexes.push(same[0].3);
        }

        let (address, percent) = (tally.place.address, cost.map_or(0.0, |it| it.cost.time));
        let line = Line {
            address,
            time_percent: self.summary.has_timer().then(|| rounded(percent.min(100.0))),
            storage: storage(id, tally),
            mapping: mapping(tally),
            evidence: tally.counts(),
            hardware: self.summary.hardware.as_ref().filter(|it| it.records > 0).map(|_| total),
            accesses,
            ..Line::default()
        };
        let (place, pid) = match id.owner {
            Owner::Process(pid, _) => {
                (DataPlace::Private { image: tally.place.image.clone() }, Some(pid))
            }
            Owner::File(_) => (DataPlace::Shared, None),
            Owner::Kernel => (DataPlace::Kernel, None),
        };
        let is_anonymous = tally.place.mapping.as_ref().is_some_and(|it| it.file().is_none());
        let query = LineQuery { line: address, place, pid, is_anonymous, paths, with_data };
        let time = cost.map_or(0.0, |it| it.periods);
        LineEvidence { id, time, line, query, path_indexes, is_tabled }
    }

    /// Adds up the rows of one access. `decoded` is its size by its machine code, if that was read.
    fn access(&mut self, rows: &[SortedRow], decoded: Option<u8>) -> Access {
        let (key, line_bytes) = (rows[0].1, self.summary.line_bytes.bytes() as i16);
        let size = if key.is_hardware() { decoded } else { size(key) };
        let (start, end) =
            (i16::from(key.offset), i16::from(key.offset) + i16::from(size.unwrap_or(0)));
        Access {
            offset: start.max(0) as u8,
            size: size.map(|_| (end.min(line_bytes) - start.max(0)) as u8),
            straddles: start < 0 || end > line_bytes,
            kind: Some(key.kind()),
            pid: key.who.map(|who| who.pid),
            tid: key.who.map(|who| who.tid),
            cpu: key.who.map(|who| who.cpu),
            code_address: key.who.map(|who| who.code),
            samples: rows.iter().map(|(_, _, row, _)| row.samples + row.chased).sum(),
            watch_hits: rows.iter().map(|(_, _, row, _)| row.watch_hits).sum(),
            value_unused: hits(rows, Outcome::Unused) > 0,
            unchanged_hits: hits(rows, Outcome::Unchanged),
            changed_hits: hits(rows, Outcome::Changed),
            sweeps: rows
                .iter()
                .any(|it| matches!(it.1.info, AccessInfo::Decoded { sweeps: true, .. })),
            hardware: key.is_hardware().then(|| self.hardware(rows)),
            ..Access::default()
        }
    }

    fn hardware(&mut self, rows: &[SortedRow]) -> Box<HardwareAccess> {
        let (mut counters, mut cycles) = (Counters::default(), Latencies::default());
        let mut lines = Vec::new();
        for (_, key, row, _) in rows {
            if let AccessInfo::Hardware { class, physical } = key.info {
                counters.count(class, true, row.samples);
                cycles.count(class, row.cycles);
                lines.extend((physical.0 != 0).then_some(physical));
            }
        }
        lines.sort_unstable();
        lines.dedup();
        let counters = intern(&mut self.counters, &counters, || Arc::new(counters.clone()));
        let physical = intern(&mut self.physical, &lines[..], || lines[..].into());
        Box::new(HardwareAccess { counters, cycles, physical })
    }
}

fn intern<T: Eq + Hash + ?Sized>(
    known: &mut FxHashSet<Arc<T>>,
    value: &T,
    new: impl FnOnce() -> Arc<T>,
) -> Arc<T> {
    known.get(value).cloned().unwrap_or_else(|| {
        let value = new();
        known.insert(Arc::clone(&value));
        value
    })
}

/// Packs most of [`order`] into one number, which is far quicker to sort by.
fn rough_order(key: &AccessKey) -> u128 {
    let who = key.who.map_or([0; 3], |who| [who.code.0, who.tid.0.into(), who.cpu.0.into()]);
    let [offset, source, kind] =
        [key.offset.cast_unsigned() ^ 0x80, key.is_hardware().into(), key.kind() as u8]
            .map(u64::from);
    let parts = [(offset, 8), (source, 1), (who[0], 64), (who[1], 32), (who[2], 16), (kind, 2)];
    parts.into_iter().fold(0, |packed, (part, bits)| packed << bits | u128::from(part))
}

/// Rows that are equal in this make one access.
fn order(key: &AccessKey) -> impl Ord {
    let stack = [&key.callers, &key.returns].map(|it| it.as_ref().map(CallerSites::serial));
    (key.offset, key.is_hardware(), key.site.place, key.who, key.kind(), size(key), stack)
}

fn size(key: &AccessKey) -> Option<u8> {
    match key.info {
        AccessInfo::Decoded { size, .. } => size,
        AccessInfo::Hardware { .. } => None,
    }
}

fn hits(rows: &[SortedRow], wanted: Outcome) -> u32 {
    let has_it = |it: &&SortedRow| match it.1.info {
        AccessInfo::Decoded { outcome, .. } => outcome == wanted,
        AccessInfo::Hardware { .. } => false,
    };
    rows.iter().filter(has_it).map(|it| it.2.watch_hits).sum::<u64>().try_into().unwrap_or(u32::MAX)
}

fn storage(id: MemoryLine, tally: &LineTally) -> Storage {
    match (id.owner, tally.place.mapping.as_ref().map(|mapping| &mapping.memory)) {
        (Owner::Kernel, _) => Storage::Kernel,
        (Owner::File(_), _) => Storage::Shared,
        (_, Some(Memory::Heap | Memory::Anonymous)) => Storage::Heap,
        (_, Some(Memory::Stack)) => Storage::Stack,
        (_, Some(Memory::File(_)) | None) => Storage::Unknown,
    }
}

fn mapping(tally: &LineTally) -> Option<Text> {
    let (mapping, address) = (tally.place.mapping.as_ref()?, tally.place.address);
    let from_start = address.0.wrapping_sub(mapping.start.0);
    let (name, offset) = match &mapping.memory {
        Memory::File(file) if file.path == Path::new("/dev/zero (deleted)") => {
            ("[shared anon]".into(), mapping.file_offset(address))
        }
        Memory::File(file) => (file.name(), mapping.file_offset(address)),
        Memory::Heap => ("[heap]".into(), from_start),
        Memory::Stack => ("[stack]".into(), from_start),
        Memory::Anonymous => ("[anon]".into(), from_start),
    };
    Some(format!("{name}+{offset:#x}").into())
}
