//! The names that were looked up for a report, and what follows from them for a line's accesses.

use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashMap;

use crate::{
    AccessPath, Address, ArgumentOrigin, Author, Call, Code, CodeName, DataName, DataQuery,
    Disassembly, FieldQuery, LineQuery, Location, Pid, SourceText, Text, responsible,
};

/// So many callers beyond the responsible one may be asked for the type of an accessed object.
const FURTHER_CALLERS: usize = 2;

/// The answers to a [`NameBatch`](crate::NameBatch). Whatever it lacks is simply unnamed, so the
/// live view can use a table that is not complete yet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NameTable {
    pub code: FxHashMap<Code, CodeName>,
    /// For an accessing instruction and its callers, these are the calls that passed the address
    /// on.
    pub origins: FxHashMap<Vec<Code>, Vec<ArgumentOrigin>>,
    pub data: DataNames,
    /// The source around a location, and whether its file is newer than the program.
    pub source: FxHashMap<Arc<Location>, (Arc<SourceText>, bool)>,
    /// It is `None` for code that cannot be read.
    pub disassembly: FxHashMap<Code, Option<Arc<Disassembly>>>,
    /// Missing binaries and the like, each with its cure.
    pub notes: Vec<Text>,
}

/// An [`AccessPath`], completed with the help of names.
pub struct NamedPath<'a> {
    /// The accessing instruction, and then its callers.
    pub frames: Vec<(Address, Option<&'a Code>)>,
    /// The key under which its origins are looked up, if they are.
    pub origins_key: Option<Vec<Code>>,
    pub origins: &'a [ArgumentOrigin],
}

impl NameTable {
    pub fn name(&self, code: Option<&Code>) -> &CodeName {
        static UNNAMED: LazyLock<CodeName> = LazyLock::new(CodeName::default);
        code.and_then(|code| self.code.get(code)).unwrap_or(&UNNAMED)
    }

    /// Returns the index of the frame that an access is shown at.
    pub fn shown(&self, frames: &[(Address, Option<&Code>)]) -> usize {
        responsible(frames.iter().map(|(_, code)| self.name(*code)))
    }

    /// Completes each of a line's paths, in order.
    pub fn paths<'a>(&'a self, line: &'a LineQuery) -> Vec<NamedPath<'a>> {
        let is_users = |(_, site): &Call| self.name(site.code.as_ref()).author == Author::User;
        let complete = |path: &'a AccessPath| {
            let mut calls = Vec::from_iter(&path.frames);
            if !path.frames.iter().any(is_users) {
                borrow_callers(&mut calls, line.paths.iter().filter(|it| it.offset == path.offset));
            }
            let frames = Vec::from_iter(calls.iter().map(|(at, site)| (*at, site.code.as_ref())));
            let is_traced = line.with_data && path.deferred.is_none();
            let origins_key = is_traced.then(|| self.origins_key(&frames)).flatten();
            let origins = origins_key.as_ref().and_then(|key| self.origins.get(key));
            let origins = origins.map_or(&[][..], Vec::as_slice);
            NamedPath { frames: with_tail_calls(frames, origins), origins_key, origins }
        };
        line.paths.iter().map(complete).collect()
    }

    fn origins_key(&self, frames: &[(Address, Option<&Code>)]) -> Option<Vec<Code>> {
        let is_native = |code: &&Code| !matches!(code, Code::Jit { .. });
        let code = frames.iter().map_while(|(_, code)| code.filter(is_native).cloned());
        let code = Vec::from_iter(code.take(self.shown(frames) + FURTHER_CALLERS + 1));
        (code.len() > 1).then_some(code)
    }
}

impl LineQuery {
    /// Returns what to ask about the line's data, and for each path the index of its access in
    /// that.
    pub fn data_query(&self, paths: &[NamedPath]) -> (DataQuery, Vec<u32>) {
        let mut order = Vec::from_iter(self.paths.iter().zip(paths).enumerate());
        order.sort_by_key(|(_, (it, _))| {
            (it.offset, it.size, it.frames.first().map(|it| it.1.place))
        });
        let (mut accesses, mut indexes) = (Vec::new(), vec![0; paths.len()]);
        let mut known = FxHashMap::default();
        for (number, (path, named)) in order {
            let access = path.deferred.clone().unwrap_or_else(|| FieldQuery {
                offset: path.offset,
                size: path.size,
                code: path.frames.first().and_then(|(_, site)| site.code.clone()),
                origins: named.origins.into(),
            });
            indexes[number] = *known.entry(access).or_insert_with_key(|access| {
                accesses.push(access.clone());
                accesses.len() as u32 - 1
            });
        }
        let Self { line, pid, is_anonymous, .. } = *self;
        (DataQuery { line, place: self.place.clone(), pid, is_anonymous, accesses }, indexes)
    }
}

/// A sample in a lock's function may lack its callers. It gets those on which all the paths that
/// start as it does agree, and no more, since its share of several would be a guess.
fn borrow_callers<'a>(calls: &mut Vec<&'a Call>, others: impl Iterator<Item = &'a AccessPath>) {
    let starts_alike = |it: &&AccessPath| it.frames.iter().zip(&*calls).all(|(a, b)| a.1 == b.1);
    let alike = Vec::from_iter(others.filter(starts_alike));
    loop {
        let mut next = alike.iter().filter_map(|other| other.frames.get(calls.len()));
        match next.next() {
            Some(first) if next.all(|other| other.1 == first.1) => calls.push(first),
            _ => return,
        }
    }
}

/// A function that ends by jumping to `pthread_mutex_unlock` is on no stack, but it is among the
/// origins of the address. This puts it back.
fn with_tail_calls<'a>(
    mut frames: Vec<(Address, Option<&'a Code>)>,
    origins: &'a [ArgumentOrigin],
) -> Vec<(Address, Option<&'a Code>)> {
    let mut depth = 1;
    for ArgumentOrigin { call, .. } in origins {
        match (frames.get(depth).copied(), call) {
            (Some((_, Some(next))), _) if next == call => {}
            (
                Some((at, Some(Code::File { file, offset }))),
                Code::File { file: its, offset: jump },
            ) if file == its => {
                frames.insert(depth, (at.plus(jump.wrapping_sub(*offset)), Some(call)));
            }
            _ => continue,
        }
        depth += 1;
    }
    frames
}

/// The names of lines' data, each with the question that it answers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DataNames(pub FxHashMap<(Option<Pid>, Address), Vec<NamedData>>);

type NamedData = (DataQuery, DataName);

impl DataNames {
    /// Returns the answers that are kept for the line of a query.
    pub fn of_line(&mut self, query: &DataQuery) -> &mut Vec<NamedData> {
        self.0.entry((query.pid, query.line)).or_default()
    }

    /// A line may have been named by other accesses than it has now. Its name holds if one of those
    /// is still among them, and the new ones go unnamed.
    pub fn get(&self, query: &DataQuery) -> Option<DataName> {
        let known = self.0.get(&(query.pid, query.line))?;
        let adapted = |(asked, name): &NamedData| {
            let field = |access: &FieldQuery| {
                let is_alike = |it: &FieldQuery| {
                    (it.offset, it.size, &it.code) == (access.offset, access.size, &access.code)
                };
                let same = asked.accesses.iter().position(|it| it == access);
                name.accessed.get(same.or_else(|| asked.accesses.iter().position(is_alike))?)
            };
            let fields = Vec::from_iter(query.accesses.iter().map(field));
            let accessed = fields.iter().map(|field| field.cloned().flatten()).collect();
            let holds = asked.place == query.place && fields.iter().any(Option::is_some);
            holds.then(|| DataName { accessed, ..name.clone() })
        };
        let exact = known.iter().find(|(asked, _)| asked == query).map(|(_, name)| name.clone());
        exact.or_else(|| known.iter().find_map(adapted))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DataPlace, FieldName, FieldPath};

    fn query(line: u64, offsets: &[i8]) -> DataQuery {
        let access = |&offset| FieldQuery { offset, size: None, code: None, origins: Vec::new() };
        let accesses = offsets.iter().map(access).collect();
        DataQuery {
            line: Address(line),
            place: DataPlace::Shared,
            pid: None,
            is_anonymous: false,
            accesses,
        }
    }

    #[test]
    fn a_line_keeps_its_name_while_an_access_shows_that_it_holds_the_same() {
        let (mut names, field) =
            (DataNames::default(), FieldName::of([FieldPath::new("total", [])]));
        let name = DataName { accessed: vec![field.clone()], ..DataName::default() };
        names.of_line(&query(64, &[8])).push((query(64, &[8]), name));
        assert_eq!(names.get(&query(64, &[0, 8])).unwrap().accessed, [None, field]);
        assert_eq!([query(64, &[0]), query(128, &[8])].map(|it| names.get(&it)), [None, None]);
    }
}
