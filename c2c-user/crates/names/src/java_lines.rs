//! Names the lines of a Java heap from the objects that samples found there. A garbage collector
//! moves objects and reuses their memory, so an access is named by what its own instruction found.

use std::time::Instant;

use c2c_model::{
    Address, ByteSet, Code, DataName, DataQuery, FieldName, FieldPath, FieldQuery, LineSize,
    ObjectCopy, Pid, PlacedField, Text, WORD_BYTES,
};
use c2c_names_wire::{HeapObject, HeapObjects};
use rustc_hash::FxHashMap;

use crate::java_nesting::nesting;

const MAX_LINES: usize = 8192;
const MAX_ACCESSES: usize = 64;
const MAX_INSTRUCTIONS: usize = 1 << 16;
const UNSEEN: &str =
    "some of its Java objects moved before they were looked at; profile for longer";

/// The objects that have been found in each cache line of each JVM.
#[derive(Default)]
pub struct JavaLines {
    lines: FxHashMap<(Pid, Address), JavaLine>,
    /// The field that each compiled instruction accesses, or `None` if that varies. It names the
    /// lines that had no watchpoint window.
    by_instruction: FxHashMap<(Pid, Address), Option<InstructionField>>,
}

struct JavaLine {
    objects: Vec<HeapObject>,
    /// Each access has an instruction, the offset that it used, and the index of the object that it
    /// found.
    accesses: Vec<(Address, i8, usize)>,
    unnamed: Option<Text>,
    hits: u64,
    seen: Instant,
}

#[derive(PartialEq)]
struct InstructionField {
    object: Text,
    field: FieldName,
}

impl JavaLines {
    pub fn add(
        &mut self,
        pid: Pid,
        copy: &ObjectCopy,
        found: Result<HeapObjects, Text>,
        size: LineSize,
    ) {
        self.make_room();
        let offset = size.offset_of(copy.address).cast_signed();
        let (objects, accesses, seen) = (Vec::new(), Vec::new(), Instant::now());
        let new = JavaLine { objects, accesses, unnamed: None, hits: 0, seen };
        let line = self.lines.entry((pid, size.line_of(copy.address))).or_insert(new);
        (line.hits, line.seen) = (line.hits + 1, seen);
        let HeapObjects { objects, by_compiled_code } = match found {
            Ok(found) => found,
            Err(why) => return line.unnamed = Some(why),
        };
        if let Some(object) = objects.first().filter(|_| by_compiled_code) {
            let field = field_in(object, offset, copy.size).as_ref().and_then(without_indexes);
            let by_instruction =
                || Some(InstructionField { object: object.name.clone(), field: field.clone()? });
            let known = self.by_instruction.entry((pid, copy.code)).or_insert_with(by_instruction);
            known.take_if(|it| Some(&*it) != by_instruction().as_ref());
        }
        objects.into_iter().for_each(|object| line.add(copy.code, offset, object));
    }

    /// Names a line, if anything is known of it. An error says why no sample on the line found an
    /// object.
    pub fn name(&self, query: &DataQuery) -> Option<Result<DataName, Text>> {
        // ZGC's heap is shared memory, which has no process of its own.
        let pid = query.pid.or_else(|| Some(query.accesses.iter().find_map(jit_code)?.0))?;
        let line = self.lines.get(&(pid, query.line));
        let seen = line.map_or(&[][..], |line| &line.objects);
        let mut objects = Vec::new();
        let mut fields = undisputed_fields(seen);
        let mut name = |access: &FieldQuery| {
            let code = jit_code(access).map(|(_, address)| address);
            let by_code = code.and_then(|code| self.by_instruction.get(&(pid, code))?.as_ref());
            let by_line = line.and_then(|line| line.field(code, access));
            // The line may have held something else by the time of a sample.
            let agrees = |it: &FieldName| {
                by_code.is_none_or(|by_instruction| {
                    without_indexes(it).as_ref() == Some(&by_instruction.field)
                })
            };
            let by_line = by_line.filter(agrees).inspect(|name| {
                let holds =
                    |it: &&HeapObject| it.fields.iter().any(|it| root(&it.name) == root(name));
                objects.extend(seen.iter().find(holds).map(|it| (&it.name, it.bytes)));
            });
            by_line.or_else(|| {
                let (InstructionField { object, field }, size) = (by_code?, access.size?);
                objects.push((object, None));
                if !fields.iter().any(|known| overlaps(known, access.offset, size)) {
                    let offset = access.offset.try_into().ok()?;
                    fields.push(PlacedField { offset, size, name: field.clone() });
                }
                Some(field.clone())
            })
        };
        let accessed: Vec<_> = query.accesses.iter().map(&mut name).collect();
        let unnamed = line.and_then(|line| line.unnamed.clone());
        if objects.is_empty() {
            return unnamed.map(Err);
        }
        objects.sort_by_key(|&(name, bytes)| (name, bytes.is_none()));
        objects.dedup_by_key(|(name, _)| *name);
        fields.sort_by_key(|field| field.offset);
        let object_bytes = if let [(_, only)] = objects[..] { only } else { None };
        Some(Ok(DataName {
            objects: objects.into_iter().map(|(name, _)| name.clone()).collect(),
            object_bytes,
            unnamed: accessed.contains(&None).then(|| unnamed.unwrap_or(UNSEEN.into())),
            in_runtime: !seen.is_empty() && seen.iter().all(|object| object.is_metadata),
            nesting: nesting(seen, query, &accessed).into(),
            accessed,
            fields,
            ..DataName::default()
        }))
    }

    /// Drops the half of the lines that were seen least, when there are too many. The lines that
    /// windows keep coming back to are the ones in the report.
    fn make_room(&mut self) {
        if self.lines.len() >= MAX_LINES {
            let mut ranks: Vec<_> = self.lines.values().map(|it| (it.hits, it.seen)).collect();
            let (_, middle, _) = ranks.select_nth_unstable(MAX_LINES / 2);
            self.lines.retain(|_, line| (line.hits, line.seen) > *middle);
        }
        if self.by_instruction.len() >= MAX_INSTRUCTIONS {
            self.by_instruction.clear();
        }
    }
}

impl JavaLine {
    fn add(&mut self, code: Address, offset: i8, object: HeapObject) {
        let index = self.objects.iter().position(|known| *known == object);
        let access = (code, offset, index.unwrap_or(self.objects.len()));
        if self.accesses.len() < MAX_ACCESSES && !self.accesses.contains(&access) {
            self.objects.extend(index.is_none().then_some(object));
            self.accesses.push(access);
        }
    }

    fn field(&self, code: Option<Address>, access: &FieldQuery) -> Option<FieldName> {
        let own = self.accesses.iter().filter(|it| (Some(it.0), it.1) == (code, access.offset));
        let own: Vec<_> = own.map(|(.., index)| *index).collect();
        let objects =
            self.objects.iter().enumerate().filter(|(it, _)| own.is_empty() || own.contains(it));
        // Without a size, only the word is known.
        let size = access.size.unwrap_or(WORD_BYTES);
        let names = Vec::from_iter(objects.filter_map(|(_, it)| field_in(it, access.offset, size)));
        let first = names.first()?;
        match names.iter().all(|name| name == first) {
            true => Some(first.clone()),
            false => without_indexes(first)
                .filter(|it| names.iter().all(|name| without_indexes(name).as_ref() == Some(it))),
        }
    }
}

fn undisputed_fields(objects: &[HeapObject]) -> Vec<PlacedField> {
    let mut all: Vec<_> = objects.iter().flat_map(|object| &object.fields).collect();
    all.sort_by_key(|field| field.offset);
    all.dedup();
    let is_alone = |it: &PlacedField| {
        all.iter().filter(|other| overlaps(other, it.offset.cast_signed(), it.size)).count() == 1
    };
    all.iter().copied().filter(|it| is_alone(it)).cloned().collect()
}

fn field_in(object: &HeapObject, offset: i8, size: u8) -> Option<FieldName> {
    let there = object.fields.iter().filter(|field| overlaps(field, offset, size));
    FieldName::of(there.flat_map(|field| field.name.paths()).cloned())
}

fn root(name: &FieldName) -> Option<&Text> {
    name.paths().first().map(|path| &path.object)
}

fn without_indexes(name: &FieldName) -> Option<FieldName> {
    let mut paths = name.paths().to_vec();
    paths.iter_mut().for_each(FieldPath::forget_indexes);
    FieldName::of(paths)
}

fn overlaps(field: &PlacedField, offset: i8, size: u8) -> bool {
    ByteSet::at(field.offset.cast_signed(), field.size).overlaps(ByteSet::at(offset, size))
}

fn jit_code(access: &FieldQuery) -> Option<(Pid, Address)> {
    let Some(Code::Jit { pid, address }) = access.code else { return None };
    Some((pid, address))
}
