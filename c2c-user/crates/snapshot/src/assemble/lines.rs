//! One line's rows, with their names.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::path::Path;
use std::sync::Arc;

use c2c_analysis::{AccessKey, AccessTally, Callers, LineTally, Manner, SampleTally, Site};
use c2c_model::{
    Address, Code, CodeName, CodePlace, Counters, DataName, DataPlace, DataQuery, FieldName,
    FieldQuery, Kind, Latencies, LineSize, Memory, MemoryLine, Naming, Owner, PlacedField, Text,
    map_in_parallel_with,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::identity::is_common_code;
use crate::spelling::spell_objects;
use crate::{Access, Field, Frame, HardwareAccess, Line, Storage};

struct Lines<'a> {
    names: &'a dyn Naming,
    sites: FxHashMap<Site, (CodeName, Option<Text>)>,
    callers: FxHashMap<Callers, Arc<[Frame]>>,
    /// A hot line has thousands of rows, and few of them differ in these.
    counters: FxHashSet<Arc<Counters>>,
    physical: FxHashSet<Arc<[Address]>>,
    has_hardware: bool,
    line_size: LineSize,
    /// Why code has no name.
    reasons: BTreeSet<Text>,
}

/// A line to be listed.
pub struct Wanted<'a> {
    pub id: MemoryLine,
    pub tally: &'a LineTally,
    pub with_data: bool,
}

/// Returns the lines in the same order, and the notes on names that are missing.
pub fn build(
    wanted: &[Wanted],
    names: &dyn Naming,
    tally: &SampleTally,
    size: LineSize,
) -> (Vec<Line>, Vec<Text>) {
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
    let reasons: BTreeSet<_> = builders.into_iter().flat_map(|builder| builder.reasons).collect();
    let is_new = |reason: &Text| !notes.iter().any(|note| note.contains(&**reason));
    let reasons: Vec<_> = reasons.into_iter().filter(is_new).take(5).collect();
    (lines, [notes, reasons].concat())
}

/// Sets their naming going.
pub fn ask(wanted: &[Wanted], names: &dyn Naming, tally: &SampleTally, size: LineSize) {
    let mut builder = Lines::new(names, tally, size);
    wanted.iter().for_each(|line| builder.ask(line));
}

impl<'a> Lines<'a> {
    fn new(names: &'a dyn Naming, tally: &SampleTally, line_size: LineSize) -> Self {
        Self {
            names,
            line_size,
            sites: FxHashMap::default(),
            callers: FxHashMap::default(),
            counters: FxHashSet::default(),
            physical: FxHashSet::default(),
            has_hardware: tally.hardware.records > 0,
            reasons: BTreeSet::new(),
        }
    }

    fn ask(&mut self, &Wanted { id, tally, with_data }: &Wanted) {
        let distinct = distinct(tally);
        for key in &distinct {
            self.site(&key.site);
        }
        for key in tally.rows.keys() {
            self.frames(key.callers.as_ref());
            self.frames(key.returns.as_ref());
        }
        if with_data {
            self.names.data(&query(id, tally, &distinct));
        }
    }

    fn line(&mut self, &Wanted { id, tally, with_data }: &Wanted) -> Line {
        let distinct = distinct(tally);
        let data = with_data.then(|| self.names.data(&query(id, tally, &distinct)));
        let data = data.flatten().unwrap_or_default();
        let named = distinct.iter().zip(&data.accessed);
        let fields: FxHashMap<_, _> = named
            .filter_map(|(key, name)| Some((field_key(key), spelled(name.clone()?))))
            .collect();

        let mut rows: Vec<_> =
            tally.rows.iter().map(|(key, row)| (rough_order(key), key, row)).collect();
        let compare = |a: &Row, b: &Row| a.0.cmp(&b.0).then_with(|| order(a.1).cmp(&order(b.1)));
        rows.sort_unstable_by(compare);
        let mut total = Counters::default();
        let mut accesses = Vec::with_capacity(rows.chunk_by(|a, b| a.0 == b.0).count());
        for same in rows.chunk_by(|a, b| compare(a, b).is_eq()) {
            let key = same[0].1;
            let hardware = key.is_hardware().then(|| self.hardware(same));
            hardware.iter().for_each(|hardware| total += &hardware.counters);
            let (field, field_paths) = fields.get(&field_key(key)).cloned().unzip();
            accesses.push(Access {
                field,
                field_paths,
                samples: same.iter().map(|(.., row)| row.samples + row.chased).sum(),
                watch_hits: same.iter().map(|(.., row)| row.watch_hits).sum(),
                value_unused: same.iter().any(|(_, key, _)| probes(key)),
                hardware,
                ..self.access(key)
            });
        }

        Line {
            address: tally.place.address,
            storage: storage(id, tally, &data),
            mapping: mapping(tally),
            language: distinct.iter().find_map(|key| self.site(&key.site).0.language),
            hardware: self.has_hardware.then_some(total),
            accesses,
            object: spell_objects(&data.objects),
            objects: data.objects,
            object_bytes: data.object_bytes,
            unnamed: data.unnamed,
            fields: data.fields.into_iter().map(field).collect(),
            ..Line::default()
        }
    }

    fn hardware(&mut self, rows: &[Row]) -> Box<HardwareAccess> {
        let (mut counters, mut cycles) = (Counters::default(), Latencies::default());
        let mut lines = Vec::new();
        for (_, key, row) in rows {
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
        let caller = self.own_caller(key);
        let callers = self.callers(key, caller.is_none());
        let line_bytes = self.line_size.bytes() as i16;
        let (name, object_file) = self.site(&key.site);
        let size = if key.is_hardware() { name.operand_size } else { size(key) };
        let (start, end) =
            (i16::from(key.offset), i16::from(key.offset) + i16::from(size.unwrap_or(0)));
        // IBS reports an instruction that reads and writes as a load.
        let kind = match (key.kind(), name.operand_kind) {
            (Kind::Load, Some(Kind::Rmw)) => Kind::Rmw,
            (kind, _) => kind,
        };
        let name = caller.as_ref().map_or(name, |(_, name)| name);
        Access {
            offset: start.max(0) as u8,
            size: size.map(|_| (end.min(line_bytes) - start.max(0)) as u8),
            straddles: start < 0 || end > line_bytes,
            kind: Some(kind),
            pid: key.who.map(|who| who.pid),
            tid: key.who.map(|who| who.tid),
            cpu: key.who.map(|who| who.cpu),
            code_address: key
                .who
                .map(|who| caller.as_ref().map_or(who.code, |(address, _)| *address)),
            symbol: name.symbol.clone(),
            source: name.source.clone(),
            inlined_into: name.inlined_into.clone(),
            object_file: object_file.clone(),
            code_offset: match key.site.code {
                Some(Code::File { offset, .. }) if name.symbol.is_none() => Some(Address(offset)),
                _ => None,
            },
            callers,
            ..Access::default()
        }
    }

    /// The user's own call, if the access is in a standard library's function.
    fn own_caller(&mut self, key: &AccessKey) -> Option<(Address, CodeName)> {
        let returns = key.returns.as_ref().filter(|_| self.site(&key.site).0.in_library)?;
        let named =
            returns.iter().map_while(|(address, call)| Some((*address, self.names.code(call)?)));
        named.into_iter().find(|(_, name)| !name.in_library && name.source.is_some())
    }

    fn site(&mut self, site: &Site) -> &(CodeName, Option<Text>) {
        self.sites.entry(site.clone()).or_insert_with(|| {
            let name =
                site.code.as_ref().and_then(|code| self.names.code(code)).unwrap_or_default();
            self.reasons.extend(name.unnamed.clone());
            let object_file = site.code.as_ref().map(|code| match code {
                Code::File { file, .. } => file_name(&file.path),
                Code::Jit { .. } => "[JIT]".into(),
                Code::Kernel(_) => "[kernel]".into(),
            });
            (name, object_file)
        })
    }

    /// A walk by frame pointers skips the caller of a function that has none, such as a lock's. The
    /// return addresses that were read without them supply it.
    fn callers(&mut self, key: &AccessKey, with_returns: bool) -> Option<Arc<[Frame]>> {
        let walked = self.frames(key.callers.as_ref());
        let is_wanted = with_returns && key.returns.is_some() && self.is_in_common_code(&key.site);
        let returns = self.frames(key.returns.as_ref().filter(|_| is_wanted));
        match (returns.filter(|frames| !frames.is_empty()), walked) {
            (Some(returns), Some(walked)) => {
                let further = walked.iter().skip_while(|frame| returns.contains(frame));
                Some(returns.iter().chain(further).cloned().collect())
            }
            (returns, walked) => returns.or(walked),
        }
    }

    fn is_in_common_code(&mut self, site: &Site) -> bool {
        let (name, object_file) = self.site(site);
        is_common_code(name.symbol.as_deref(), object_file.as_deref())
    }

    fn frames(&mut self, callers: Option<&Callers>) -> Option<Arc<[Frame]>> {
        let callers = callers?;
        let frame = |(address, code): &(Address, Code)| {
            let CodeName { symbol, source, .. } = self.names.code(code).unwrap_or_default();
            Frame { address: *address, symbol, source }
        };
        let frames = self.callers.entry(callers.clone());
        Some(Arc::clone(frames.or_insert_with(|| callers.iter().map(frame).collect())))
    }
}

fn spelled(name: FieldName) -> (Text, FieldName) {
    (name.to_string().into(), name)
}

fn field(PlacedField { offset, size, name }: PlacedField) -> Field {
    let (name, paths) = spelled(name);
    Field { offset, size, name, paths }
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
type Row<'a> = (u128, &'a AccessKey, &'a AccessTally);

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

fn probes(key: &AccessKey) -> bool {
    matches!(key.manner, Manner::Decoded { probes: true, .. })
}

type FieldKey = (i8, Option<u8>, CodePlace);

fn field_key(key: &AccessKey) -> FieldKey {
    (key.offset, size(key), key.site.place)
}

/// One row for each instruction at each offset, in order.
fn distinct(tally: &LineTally) -> Vec<&AccessKey> {
    let mut seen = FxHashSet::default();
    let is_new = |key: &&AccessKey| seen.insert((key.offset, size(key), key.site.serial()));
    let mut distinct: Vec<_> = tally.rows.keys().filter(is_new).collect();
    distinct.sort_by_key(|key| (field_key(key), &key.site.executable));
    distinct
}

fn query(id: MemoryLine, tally: &LineTally, distinct: &[&AccessKey]) -> DataQuery {
    let field = |key: &&AccessKey| FieldQuery {
        offset: key.offset,
        size: size(key),
        code: key.site.code.clone(),
    };
    let place = match id.owner {
        Owner::Process(..) => DataPlace::Private { image: tally.place.image.clone() },
        Owner::File(_) => DataPlace::Shared,
        Owner::Kernel => DataPlace::Kernel,
    };
    DataQuery { line: tally.place.address, place, accesses: distinct.iter().map(field).collect() }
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
        Memory::File(file) => (file_name(&file.path), mapping.file_offset(address)),
        Memory::Heap => ("[heap]".into(), from_start),
        Memory::Stack => ("[stack]".into(), from_start),
        Memory::Anonymous => ("[anon]".into(), from_start),
    };
    Some(format!("{name}+{offset:#x}").into())
}

fn file_name(path: &Path) -> Text {
    path.file_name().unwrap_or(path.as_os_str()).as_encoded_bytes().into()
}
