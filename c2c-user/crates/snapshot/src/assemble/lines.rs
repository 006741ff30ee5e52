//! One line's rows, with their names.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use c2c_analysis::{AccessKey, AccessTally, Callers, LineTally, Manner, SampleTally};
use c2c_model::{
    AccessKind, Address, ArgumentOrigin, Author, CodePlace, Counters, DataName, DataPlace,
    DataQuery, FieldQuery, Latencies, LineSize, Memory, MemoryLine, Naming, Outcome, Owner, Text,
    map_in_parallel_with,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::binaries::Binaries;
use super::passages::Programs;
use super::paths::{self, Paths};
use crate::{Access, Binary, HardwareAccess, Line, Storage};

struct Lines<'a> {
    names: &'a dyn Naming,
    paths: Paths<'a>,
    /// A hot line has thousands of rows, and few of them differ in these.
    counters: FxHashSet<Arc<Counters>>,
    physical: FxHashSet<Arc<[Address]>>,
    has_hardware: bool,
    line_size: LineSize,
}

/// A line to be listed.
pub struct Wanted<'a> {
    pub id: MemoryLine,
    pub tally: &'a LineTally,
    pub with_data: bool,
}

pub struct Built {
    /// In the order in which they were wanted.
    pub lines: Vec<Line>,
    pub binaries: Vec<Binary>,
    /// On names that are missing.
    pub notes: Vec<Text>,
    pub programs: Programs,
}

/// What to ask for. Each needs the answers to those before it.
#[derive(Clone, Copy, PartialEq)]
pub enum Round {
    Code,
    Leads,
    Data,
}

pub fn build(wanted: &[Wanted], names: &dyn Naming, tally: &SampleTally, size: LineSize) -> Built {
    let rows = wanted.iter().map(|it| it.tally.rows.len()).sum();
    let new = || Lines::new(names, tally, size);
    let (mut lines, builders) =
        map_in_parallel_with(wanted, rows, new, |builder, it| builder.line(it));
    let mut pairs = FxHashMap::default();
    for (line, Wanted { id, .. }) in lines.iter_mut().zip(wanted) {
        let next = pairs.len() as u32;
        line.pair = Some(*pairs.entry(id.pair(size)).or_insert(next));
    }
    let mut notes = names.notes();
    notes.sort();
    let (mut reasons, mut binaries) = (BTreeSet::new(), Binaries::default());
    let mut programs = Programs::default();
    for Lines { paths, .. } in builders {
        paths.named_code().for_each(|(code, name)| programs.add(code, name));
        reasons.extend(paths.reasons);
        binaries.absorb(paths.binaries);
    }
    let is_new = |reason: &Text| !notes.iter().any(|note| note.contains(&**reason));
    let reasons: Vec<_> = reasons.into_iter().filter(is_new).take(5).collect();
    Built { lines, binaries: binaries.list(), notes: [notes, reasons].concat(), programs }
}

/// Sets their naming going.
pub fn ask(wanted: &[Wanted], round: Round, names: &dyn Naming) {
    let mut paths = Paths::new(names);
    for &Wanted { id, tally, with_data } in wanted {
        let of_rows = paths.of_rows(tally, with_data && round != Round::Code);
        if with_data && round == Round::Data {
            names.data(&query(id, tally, &distinct(tally, &of_rows)));
        }
    }
}

impl<'a> Lines<'a> {
    fn new(names: &'a dyn Naming, tally: &SampleTally, line_size: LineSize) -> Self {
        Self {
            names,
            line_size,
            paths: Paths::new(names),
            counters: FxHashSet::default(),
            physical: FxHashSet::default(),
            has_hardware: tally.hardware.records > 0,
        }
    }

    fn line(&mut self, &Wanted { id, tally, with_data }: &Wanted) -> Line {
        let paths = self.paths.of_rows(tally, with_data);
        let distinct = distinct(tally, &paths);
        let query = query(id, tally, &distinct);
        let data = with_data.then(|| self.names.data(&query)).flatten().unwrap_or_default();
        let indexes: FxHashMap<_, _> = distinct
            .iter()
            .zip(0..)
            .map(|(&(key, leads), index)| (field_key(key, leads), index))
            .collect();

        let rows = tally.rows.iter().zip(&paths);
        let mut rows: Vec<_> =
            rows.map(|((key, row), path)| (rough_order(key), key, row, &**path)).collect();
        let compare = |a: &Row, b: &Row| a.0.cmp(&b.0).then_with(|| order(a.1).cmp(&order(b.1)));
        rows.sort_unstable_by(compare);
        let mut total = Counters::default();
        let mut accesses = Vec::with_capacity(rows.chunk_by(|a, b| a.0 == b.0).count());
        for same in rows.chunk_by(|a, b| compare(a, b).is_eq()) {
            let (_, key, _, path) = same[0];
            let hardware = key.is_hardware().then(|| self.hardware(same));
            hardware.iter().for_each(|hardware| total += &hardware.counters);
            let mut access = Access {
                clue: indexes.get(&field_key(key, &path.leads)).copied(),
                samples: same.iter().map(|(_, _, row, _)| row.samples + row.chased).sum(),
                watch_hits: same.iter().map(|(_, _, row, _)| row.watch_hits).sum(),
                value_unused: hits(same, Outcome::Unused) > 0,
                unchanged_hits: hits(same, Outcome::Unchanged),
                changed_hits: hits(same, Outcome::Changed),
                sweeps: same
                    .iter()
                    .any(|it| matches!(it.1.manner, Manner::Decoded { sweeps: true, .. })),
                hardware,
                ..self.access(key)
            };
            path.attribution.iter().for_each(|attribution| attribution.apply(&mut access));
            accesses.push(access);
        }

        let sites = distinct.iter().flat_map(|(key, _)| key.calls().map(|(_, call)| call));
        let languages = distinct.iter().map(|(key, _)| &key.site).chain(sites).filter_map(|site| {
            let name = self.paths.name(site);
            Some((name.author != Author::User, name.language?))
        });
        let language = languages.min_by_key(|(is_common, _)| *is_common).map(|(_, it)| it);
        let mut line = Line {
            address: tally.place.address,
            storage: storage(id, tally, &data),
            mapping: mapping(tally),
            language,
            hardware: self.has_hardware.then_some(total),
            clues: self.paths.binaries.clues(&query, &data),
            accesses,
            ..Line::default()
        };
        line.take_names(data);
        line
    }

    fn hardware(&mut self, rows: &[Row]) -> Box<HardwareAccess> {
        let (mut counters, mut cycles) = (Counters::default(), Latencies::default());
        let mut lines = Vec::new();
        for (_, key, row, _) in rows {
            if let Manner::Hardware { class, physical } = key.manner {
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

    fn access(&mut self, key: &AccessKey) -> Access {
        let line_bytes = self.line_size.bytes() as i16;
        let name = self.paths.name(&key.site);
        let size = if key.is_hardware() { name.operand_size } else { size(key) };
        let (start, end) =
            (i16::from(key.offset), i16::from(key.offset) + i16::from(size.unwrap_or(0)));
        // IBS reports an instruction that reads and writes as a load.
        let kind = match (key.kind(), name.operand_kind) {
            (AccessKind::Load, Some(AccessKind::Rmw)) => AccessKind::Rmw,
            (kind, _) => kind,
        };
        Access {
            offset: start.max(0) as u8,
            size: size.map(|_| (end.min(line_bytes) - start.max(0)) as u8),
            straddles: start < 0 || end > line_bytes,
            kind: Some(kind),
            sum: name.sum,
            pid: key.who.map(|who| who.pid),
            tid: key.who.map(|who| who.tid),
            cpu: key.who.map(|who| who.cpu),
            code_address: key.who.map(|who| who.code),
            ..Access::default()
        }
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

/// With its [`rough_order`].
type Row<'a> = (u128, &'a AccessKey, &'a AccessTally, &'a paths::Path);

/// Most of [`order`] as one number, which is far quicker to sort by.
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
    let stack = [&key.callers, &key.returns].map(|it| it.as_ref().map(Callers::serial));
    (key.offset, key.is_hardware(), key.site.place, key.who, key.kind(), size(key), stack)
}

fn size(key: &AccessKey) -> Option<u8> {
    match key.manner {
        Manner::Decoded { size, .. } => size,
        Manner::Hardware { .. } => None,
    }
}

fn hits(rows: &[Row], wanted: Outcome) -> u32 {
    let has_it =
        |it: &&Row| matches!(it.1.manner, Manner::Decoded { outcome, .. } if outcome == wanted);
    rows.iter().filter(has_it).map(|it| it.2.watch_hits).sum::<u64>().try_into().unwrap_or(u32::MAX)
}

fn field_key<'a>(
    key: &AccessKey,
    leads: &'a [ArgumentOrigin],
) -> (i8, Option<u8>, CodePlace, &'a [ArgumentOrigin]) {
    (key.offset, size(key), key.site.place, leads)
}

/// One row for each instruction at each offset, and each way that its address came, in order.
fn distinct<'a>(
    tally: &'a LineTally,
    paths: &'a [Rc<paths::Path>],
) -> Vec<(&'a AccessKey, &'a [ArgumentOrigin])> {
    let mut seen = FxHashSet::default();
    let rows = tally.rows.keys().zip(paths).map(|(key, path)| (key, &path.leads[..]));
    let mut distinct: Vec<_> = rows
        .filter(|(key, leads)| seen.insert((key.offset, size(key), key.site.serial(), *leads)))
        .collect();
    distinct.sort_by_key(|(key, _)| (key.offset, size(key), key.site.place, &key.site.executable));
    distinct
}

fn query(
    id: MemoryLine,
    tally: &LineTally,
    distinct: &[(&AccessKey, &[ArgumentOrigin])],
) -> DataQuery {
    let field = |&(key, leads): &(&AccessKey, &[ArgumentOrigin])| FieldQuery {
        offset: key.offset,
        size: size(key),
        code: key.site.code.clone(),
        origins: leads.into(),
    };
    let pid = if let Owner::Process(pid, _) = id.owner { Some(pid) } else { None };
    let place = match id.owner {
        Owner::Process(..) => DataPlace::Private { image: tally.place.image.clone() },
        Owner::File(_) => DataPlace::Shared,
        Owner::Kernel => DataPlace::Kernel,
    };
    DataQuery {
        line: tally.place.address,
        place,
        pid,
        accesses: distinct.iter().map(field).collect(),
    }
}

fn storage(id: MemoryLine, tally: &LineTally, data: &DataName) -> Storage {
    match (id.owner, tally.place.mapping.as_ref().map(|mapping| &mapping.memory)) {
        (Owner::Kernel, _) => Storage::Kernel,
        (Owner::File(_), _) => Storage::Shared,
        _ if data.global => Storage::Global,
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
