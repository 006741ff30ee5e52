//! Who uses which bytes of a line.

use std::collections::BTreeSet;
use std::fmt;

use c2c_model::{
    AccessKind, Container, ContainerKind, FieldName, FieldPath, OPENMP_LIBRARIES, Pid, Record,
    Text, Tid, WORD_BYTES, mentions, mentions_lock,
};
use c2c_report::{Access, Line};

/// Only this many of a line's busiest parts are kept, since each pair of them is compared.
const MAX_PARTS: usize = 16;

/// A thread, by its process and its id.
pub type ThreadKey = (Option<Pid>, Option<Tid>);

/// The data at one offset of a line, with the accesses to it.
pub struct LinePart<'a> {
    pub line: &'a Line,
    pub offset: u8,
    pub size: u8,
    pub advised_line: Option<u8>,
    pub field: Option<&'a FieldName>,
    pub accesses: Vec<&'a Access>,
    pub users: BTreeSet<ThreadKey>,
    pub writers: BTreeSet<ThreadKey>,
}

/// A line, with its busiest parts.
pub struct LineParts<'a> {
    pub line: &'a Line,
    /// The parts are busiest first.
    pub parts: Vec<LinePart<'a>>,
}

impl<'a> LineParts<'a> {
    pub fn of(line: &'a Line) -> Self {
        let used = line.accesses.iter().filter(|access| !access.value_unused);
        let offsets = Access::ranked_by(used, |access| Some(access.offset));
        let parts = offsets.into_iter().take(MAX_PARTS).map(|it| LinePart::new(line, it)).collect();
        Self { line, parts }
    }

    /// Pairs each written part with each other part whose users it takes the line from, busiest
    /// first.
    pub fn conflicts(&self) -> impl Iterator<Item = [&LinePart<'a>; 2]> {
        let all = self.parts.iter().flat_map(|one| self.parts.iter().map(move |it| [one, it]));
        all.filter(|[written, other]| written.disturbs(other))
    }
}

impl<'a> LinePart<'a> {
    fn new(line: &'a Line, (offset, accesses): (u8, Vec<&'a Access>)) -> Self {
        let thread = |access: &&Access| (access.pid, access.tid);
        Self {
            line,
            offset,
            size: accesses.iter().filter_map(|it| it.size).max().unwrap_or(0),
            advised_line: accesses.iter().find_map(|it| it.advised_line),
            field: accesses.iter().find_map(|it| it.field.as_ref()),
            users: accesses.iter().map(thread).collect(),
            writers: accesses.iter().filter(|it| it.writes()).map(thread).collect(),
            accesses,
        }
    }

    pub fn is_written(&self) -> bool {
        !self.writers.is_empty()
    }

    pub fn is_shared(&self) -> bool {
        self.is_written() && self.users.len() > 1
    }

    pub fn writes(&self) -> impl Iterator<Item = &'a Access> + Clone {
        self.accesses.iter().copied().filter(|access| access.writes())
    }

    pub fn of_kind(&self, kind: AccessKind) -> impl Iterator<Item = &'a Access> + Clone {
        self.accesses.iter().copied().filter(move |access| access.kind == Some(kind))
    }

    /// Returns the thread that writes it most.
    pub fn owner(&self) -> Option<ThreadKey> {
        let of =
            |thread| Access::weight(self.writes().filter(move |it| (it.pid, it.tid) == thread));
        self.writers.iter().take(MAX_PARTS).copied().max_by_key(|thread| of(*thread))
    }

    /// Returns whether it is a small field that lies across two lines. A wide copy does that as a
    /// matter of course, and does not count.
    pub fn straddles(&self) -> bool {
        self.size < WORD_BYTES && self.accesses.iter().any(|access| access.straddles)
    }

    /// Recognizes a lock by its names, or by an atomic that takes it and a plain store that
    /// releases it.
    pub fn is_lock(&self) -> bool {
        let takes = self.of_kind(AccessKind::Rmw).filter(|access| access.sum.is_none());
        let [takes, releases] = [hits(takes), hits(self.of_kind(AccessKind::Store))];
        self.accesses.iter().any(|access| access.in_lock)
            || self.data_names().any(mentions_lock)
            || self.code_mentions(&["futex", "trylock", "unlock"])
            || takes > 0
                && releases > 0
                && (takes / 10..=takes.saturating_mul(2)).contains(&releases)
    }

    pub fn mentions(&self, words: &[&str]) -> bool {
        self.data_names().any(|name| mentions(name, words)) || self.code_mentions(words)
    }

    pub fn code_mentions(&self, words: &[&str]) -> bool {
        let names = self.accesses.iter().flat_map(|access| {
            access.called().filter_map(|it| it.symbol.as_deref()).chain(access.symbol.as_deref())
        });
        BTreeSet::from_iter(names).into_iter().any(|name| mentions(name, words))
    }

    /// Returns whether it is one of a smart pointer's counts.
    pub fn counts_references(&self) -> bool {
        let is_in_block = self.paths().iter().any(|path| path.counts_references);
        self.members().any(|it| {
            matches!((it, is_in_block), ("use_count" | "weak_count", _) | ("strong" | "weak", true))
        })
    }

    pub fn members(&self) -> impl Iterator<Item = &'a str> {
        self.paths().iter().flat_map(FieldPath::members).map(|name| &**name)
    }

    /// Returns the names of its object, its members and its type.
    fn data_names(&self) -> impl Iterator<Item = &'a str> {
        let names =
            |path: &'a FieldPath| path.members().chain([&path.object]).chain(&path.declared_type);
        self.paths().iter().flat_map(names).map(|name| &**name)
    }

    pub fn paths(&self) -> &'a [FieldPath] {
        self.field.map_or(&[], FieldName::paths)
    }

    /// Spells its name without array indexes, so that it stands for all the elements.
    pub fn without_indexes(&self) -> String {
        let mut paths = self.paths().to_vec();
        paths.iter_mut().for_each(FieldPath::forget_indexes);
        FieldName::of(paths).map_or_else(|| self.to_string(), |name| format!("`{name}`"))
    }

    pub fn holders(&self) -> &'a [Container] {
        holders(self.line, self.offset)
    }

    /// Returns whether writes here take the line from a thread that uses the other part.
    fn disturbs(&self, other: &Self) -> bool {
        let end = |part: &Self| part.offset.saturating_add(part.size.max(1));
        let apart = end(self) <= other.offset || end(other) <= self.offset;
        let stay_together = self.advised_line.is_some() && self.advised_line == other.advised_line;
        apart
            && !stay_together
            && self.writers.iter().any(|writer| other.users.iter().any(|user| user != writer))
    }
}

impl fmt::Display for LinePart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field {
            Some(field) => write!(f, "`{field}`"),
            None => write!(f, "the data at offset {}", self.offset),
        }
    }
}

/// Returns the variables, structs and arrays that hold a byte, outermost first. There are none if
/// the types are unknown.
pub fn holders(line: &Line, offset: u8) -> &[Container] {
    let mut all = line.nesting.iter().flat_map(|nesting| &nesting.containers);
    all.find(|(its, _)| *its == offset).map_or(&[], |(_, holders)| holders)
}

/// Returns the struct that a container is, and the index of its member that holds the byte.
pub fn record<'a>(line: &'a Line, holder: &Container) -> Option<(&'a Record, usize)> {
    let ContainerKind::Record { record, member } = holder.shape else { return None };
    let record = line.nesting.as_ref()?.records.get(record)?;
    (member < record.members.len()).then_some((record, member))
}

pub fn hits<'a>(accesses: impl Iterator<Item = &'a Access>) -> u64 {
    Access::weight(accesses).1
}

pub fn is_openmp_runtime(file: &Option<Text>) -> bool {
    file.as_ref().is_some_and(|it| OPENMP_LIBRARIES.iter().any(|n| it.starts_with(n)))
}
