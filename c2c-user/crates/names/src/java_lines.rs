//! What watchpoint hits found in the lines of JVMs. A collector moves objects and reuses their
//! memory, so an access is named by what its own instruction found there.

use std::time::Instant;

use c2c_model::{
    Address, Code, DataName, DataQuery, FieldName, FieldQuery, LineSize, ObjectCopy, Packing, Pid,
    PlacedField, Text,
};
use rustc_hash::FxHashMap;

use crate::wire::JavaObject;

const MOST_LINES: usize = 8192;
const MOST_SIGHTINGS: usize = 64;
const SEVERAL: &str = "the JVM kept different objects here during the run; a shorter run sees one";

#[derive(Default)]
pub struct JavaLines(FxHashMap<(Pid, Address), Line>);

struct Line {
    objects: Vec<JavaObject>,
    /// An instruction, the offset that it used, and the index of what it found.
    sightings: Vec<(Address, i8, usize)>,
    unnamed: Option<Text>,
    hits: u64,
    seen: Instant,
}

impl JavaLines {
    pub fn add(
        &mut self,
        pid: Pid,
        copy: &ObjectCopy,
        found: Result<JavaObject, Text>,
        size: LineSize,
    ) {
        if self.0.len() >= MOST_LINES {
            let mut ranks: Vec<_> = self.0.values().map(Line::rank).collect();
            let (_, middle, _) = ranks.select_nth_unstable(MOST_LINES / 2);
            self.0.retain(|_, line| line.rank() > *middle);
        }
        let (objects, sightings, seen) = (Vec::new(), Vec::new(), Instant::now());
        let new = Line { objects, sightings, unnamed: None, hits: 0, seen };
        let line = self.0.entry((pid, size.line_of(copy.address))).or_insert(new);
        (line.hits, line.seen) = (line.hits + 1, seen);
        match found {
            Ok(_) if line.sightings.len() >= MOST_SIGHTINGS => {}
            Ok(object) => {
                let index =
                    line.objects.iter().position(|known| *known == object).unwrap_or_else(|| {
                        line.objects.push(object);
                        line.objects.len() - 1
                    });
                let sighting = (copy.code, size.offset_of(copy.address).cast_signed(), index);
                line.sightings.extend(Some(sighting).filter(|it| !line.sightings.contains(it)));
            }
            Err(why) => line.unnamed = Some(why),
        }
    }

    /// An error gives the reason why no hit on the line found an object.
    pub fn name(&self, query: &DataQuery) -> Option<Result<DataName, Text>> {
        let line = self.0.get(&(query.pid?, query.line))?;
        if line.objects.is_empty() {
            return line.unnamed.clone().map(Err);
        }
        let accessed: Vec<_> = query.accesses.iter().map(|access| line.field(access)).collect();
        let mut objects: Vec<_> = line.objects.iter().map(|it| (&it.name, it.bytes)).collect();
        objects.sort();
        objects.dedup();
        let object_bytes = if let [(_, only)] = objects[..] { only } else { None };
        objects.dedup_by_key(|(name, _)| *name);
        let all = || line.objects.iter().flat_map(|object| &object.fields);
        let is_undisputed = |it: &&PlacedField| {
            all().all(|other| other == *it || !overlaps(other, it.offset.into(), it.size))
        };
        let mut fields: Vec<_> = all().filter(is_undisputed).cloned().collect();
        fields.sort_by_key(|field| field.offset);
        fields.dedup();
        let is_disputed = fields.len() < all().count();
        let unnamed = line.unnamed.clone().or_else(|| is_disputed.then(|| SEVERAL.into()));
        Some(Ok(DataName {
            objects: objects.into_iter().map(|(name, _)| name.clone()).collect(),
            object_bytes,
            packing: object_bytes.map(|bytes| Packing { bytes, indexed: false }),
            unnamed: unnamed.filter(|_| accessed.contains(&None)),
            in_runtime: line.objects.iter().all(|object| object.is_metadata),
            accessed,
            fields,
            ..DataName::default()
        }))
    }
}

impl Line {
    /// Those that windows keep coming back to are the ones in the report.
    fn rank(&self) -> (u64, Instant) {
        (self.hits, self.seen)
    }

    fn field(&self, access: &FieldQuery) -> Option<FieldName> {
        let is_own = |(code, offset, _): &&(Address, i8, usize)| {
            *offset == access.offset
                && matches!(access.code, Some(Code::Jit { address, .. }) if address == *code)
        };
        let own: Vec<_> = self.sightings.iter().filter(is_own).map(|(.., index)| *index).collect();
        let objects =
            self.objects.iter().enumerate().filter(|(it, _)| own.is_empty() || own.contains(it));
        let names = objects.filter_map(|(_, object)| {
            // Without a size, only the word is known.
            let there = object
                .fields
                .iter()
                .filter(|it| overlaps(it, access.offset.into(), access.size.unwrap_or(8)));
            FieldName::of(there.flat_map(|field| field.name.paths()).cloned())
        });
        let names: Vec<_> = names.collect();
        let without_indexes = |name: &FieldName| {
            let mut paths = name.paths().to_vec();
            paths.iter_mut().for_each(|path| path.forget_indexes());
            FieldName::of(paths)
        };
        let first = names.first()?;
        match names.iter().all(|name| name == first) {
            true => Some(first.clone()),
            false => without_indexes(first)
                .filter(|it| names.iter().all(|name| without_indexes(name).as_ref() == Some(it))),
        }
    }
}

fn overlaps(field: &PlacedField, offset: i16, size: u8) -> bool {
    let start = i16::from(field.offset);
    start < offset + i16::from(size) && offset < start + i16::from(field.size)
}
