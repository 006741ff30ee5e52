//! Gives a line and its accesses their names.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use c2c_analysis::LineEvidence;
use c2c_model::{
    AccessKind, Address, Author, Code, CodeName, DataName, Language, NameTable, NamedPath, Text,
    map_in_parallel_with,
};
use c2c_report::{Access, Frame, Line, Storage};
use rustc_hash::FxHashSet;

use crate::binaries::{Binaries, BuildIds};

const NEAR: &str = "A JVM keeps the lines of calls and safepoints only, so a line marked \"near\" is \
    that of the next one, and the access may be in a method that was inlined nearby. For its own line, \
    start java with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints.";

/// What naming the listed lines has shown.
pub struct Named {
    /// The indexes of the lines that gained a name.
    pub renamed: FxHashSet<usize>,
    pub binaries: Binaries,
    /// Why some code has no name.
    pub reasons: BTreeSet<Text>,
}

/// Names the lines with these indexes.
pub fn name_lines(
    lines: &mut [LineEvidence],
    listed: &[usize],
    names: &NameTable,
    ids: &BuildIds,
) -> Named {
    let rows = listed.iter().map(|index| lines[*index].line.accesses.len()).sum();
    let lines = Vec::from_iter(lines.iter_mut().map(Mutex::new));
    let name = |namer: &mut Namer, index: &usize| {
        let mut line = lines[*index].lock().unwrap_or_else(PoisonError::into_inner);
        namer.name(&mut line).then_some(*index)
    };
    let (renamed, namers) = map_in_parallel_with(listed, rows, || Namer::new(names, ids), name);
    let (mut binaries, mut reasons) = (Binaries::default(), BTreeSet::new());
    for namer in namers {
        binaries.absorb(namer.binaries);
        reasons.extend(namer.reasons);
    }
    Named { renamed: renamed.into_iter().flatten().collect(), binaries, reasons }
}

/// Names lines, one after another, and notes what it meets on the way.
struct Namer<'a> {
    names: &'a NameTable,
    build_ids: &'a BuildIds,
    binaries: Binaries,
    reasons: BTreeSet<Text>,
}

/// The function that an access is shown at, and what lies on either side of that one.
struct Attribution<'a> {
    /// The name of the accessing instruction.
    own: &'a CodeName,
    shown: (Frame, &'a CodeName),
    in_lock: bool,
    via: Option<Arc<[Frame]>>,
    callers: Option<Arc<[Frame]>>,
}

impl<'a> Namer<'a> {
    fn new(names: &'a NameTable, build_ids: &'a BuildIds) -> Self {
        Self { names, build_ids, binaries: Binaries::default(), reasons: BTreeSet::new() }
    }

    /// Returns whether the line has gained a name. One from a snapshot loses none that it has.
    fn name(&mut self, LineEvidence { line, query, path_indexes, .. }: &mut LineEvidence) -> bool {
        let (names, mut has_gained) = (self.names, false);
        let paths = names.paths(query);
        let attributions = Vec::from_iter(paths.iter().map(|path| self.attribute(path)));
        for (access, index) in line.accesses.iter_mut().zip(&*path_indexes) {
            has_gained |= attributions[*index as usize].apply(access);
        }
        // The accessing instructions come before their callers, and the user's code before either.
        let mut own = Vec::from_iter(&query.paths);
        own.sort_by_key(|path| (path.offset, path.size, path.frames[0].1.place));
        own.dedup_by_key(|path| (path.offset, path.size, path.frames[0].1.serial()));
        let frames =
            own.iter().map(|it| &it.frames[0]).chain(own.iter().flat_map(|it| &it.frames[1..]));
        let languages = frames.map(|(_, site)| names.name(site.code.as_ref()));
        let first =
            languages.filter(|it| it.language.is_some()).min_by_key(|it| it.author != Author::User);
        line.language = first.and_then(|name| name.language).or(line.language);

        let Some((query, indexes)) = query.with_data.then(|| query.data_query(&paths)) else {
            return has_gained;
        };
        let indexes = || path_indexes.iter().map(|path| indexes[*path as usize]);
        let is_better = |name: &DataName| {
            let is_named =
                |index: u32| name.accessed.get(index as usize).is_some_and(Option::is_some);
            let mut fields = line.accesses.iter().zip(indexes());
            (line.unnamed.is_none() || !name.objects.is_empty())
                && fields.all(|(access, index)| access.field.is_none() || is_named(index))
        };
        let Some(name) = names.data.get(&query).filter(is_better) else { return has_gained };
        line.deferred = self.binaries.defer(&query, &name, self.build_ids);
        for (access, index) in line.accesses.iter_mut().zip(indexes()) {
            access.field = name.accessed.get(index as usize).cloned().flatten();
            access.deferred = line.deferred.as_ref().map(|_| index);
        }
        take_data_name(line, name);
        true
    }

    fn attribute(&mut self, path: &NamedPath) -> Attribution<'a> {
        let names = self.names;
        let named = Vec::from_iter(path.frames.iter().map(|(_, code)| names.name(*code)));
        let mut frames = Vec::new();
        for (&(address, code), name) in path.frames.iter().zip(&named) {
            if let Some(Code::File { file, .. }) = code {
                self.binaries.add(file, name.build.as_ref(), name.unnamed.as_ref());
            }
            frames.push(frame(address, code, name, self.build_ids));
        }
        let depth = names.shown(&path.frames);
        let (callers, shown, name) =
            (frames.split_off(depth + 1), frames.remove(depth), named[depth]);
        frames.extend(name.inlined_lock.clone().map(|lock| Frame {
            address: shown.address,
            symbol: Some(lock),
            object_file: shown.object_file.clone(),
            ..Frame::default()
        }));
        // A library's own lack of names matters only where nothing better is shown.
        self.reasons
            .extend(name.unnamed.clone().or_else(|| name.source_is_near.then(|| NEAR.into())));
        let in_lock = name.inlined_lock.is_some() || named[..=depth].iter().any(|it| it.is_lock);
        let [via, callers] = [frames, callers].map(|it| (!it.is_empty()).then(|| it.into()));
        Attribution { own: named[0], shown: (shown, name), in_lock, via, callers }
    }
}

impl Attribution<'_> {
    /// Returns whether this changes the function or the source that the access is shown at.
    fn apply(&self, access: &mut Access) -> bool {
        let (Frame { address, symbol, source, object_file, code_offset, place }, name) =
            self.shown.clone();
        let is_new = (&access.symbol, &access.source) != (&symbol, &source);
        // Rows that were totalled have no address.
        access.code_address = access.code_address.and(Some(address));
        (access.symbol, access.source, access.object_file) = (symbol, source, object_file);
        (access.code_offset, access.place) = (code_offset, place);
        (access.via, access.callers) = (self.via.clone(), self.callers.clone());
        (access.inlined_into, access.location) = (name.inlined_into.clone(), name.location.clone());
        (access.source_is_near, access.sum) = (name.source_is_near, self.own.sum.or(access.sum));
        access.in_lock |= self.in_lock;
        // IBS reports an instruction that reads and writes as a load.
        if (access.kind, self.own.operand_kind) == (Some(AccessKind::Load), Some(AccessKind::Rmw)) {
            access.kind = self.own.operand_kind;
        }
        is_new
    }
}

pub fn frame(address: Address, code: Option<&Code>, name: &CodeName, ids: &BuildIds) -> Frame {
    let object_file = code.map(Code::object_file);
    let offset = match code {
        Some(Code::File { offset, .. }) => Some(Address(*offset)),
        _ => None,
    };
    let (symbol, source) = (name.symbol.clone(), name.source.clone());
    let (code_offset, place) =
        (offset.filter(|_| symbol.is_none()), code.and_then(|it| ids.place(it)));
    Frame { address, symbol, source, object_file, code_offset, place }
}

fn take_data_name(line: &mut Line, name: DataName) {
    if name.global && !matches!(line.storage, Storage::Kernel | Storage::Shared) {
        line.storage = Storage::Global;
    }
    (line.objects, line.fields, line.nesting) = (name.objects, name.fields, Some(name.nesting));
    (line.object_bytes, line.unnamed) = (name.object_bytes, name.unnamed);
    (line.packing, line.in_runtime) = (name.packing, name.in_runtime);
    if line.language == Some(Language::Java) {
        keep_written_objects(line);
    }
}

/// Each garbage collection gives an object other neighbours, and it is the same finding with any.
fn keep_written_objects(line: &mut Line) {
    let writes = line.accesses.iter().filter(|access| access.writes());
    let written: Vec<_> = writes.filter_map(|it| it.field.as_ref()?.paths().first()).collect();
    let is_written = |object: &Text| {
        written
            .iter()
            .any(|it| it.object == *object || Some(&*it.object) == object.strip_suffix("[]"))
    };
    if line.objects.iter().any(is_written) {
        line.objects.retain(is_written);
    }
}
