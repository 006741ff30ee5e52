//! Who uses which bytes of a line, and what that says about how they came to be neighbours.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use c2c_model::{
    Address, FieldName, FieldPath, Kind, Language, Pid, Placement, Step, Text, Tid, WORD_BYTES,
};

use crate::{Line, Storage};

/// Pairs are compared, and a line's busiest parts say all there is to say.
const MOST_PARTS: usize = 16;

const CONTAINERS: [(&str, &str); 2] = [("vector<", "std::vector"), ("Vec<", "Vec")];

type Threads = BTreeSet<(Option<Pid>, Option<Tid>)>;

/// The accesses to one offset.
#[derive(Default)]
pub struct Part<'a> {
    offset: u8,
    size: u8,
    straddles: bool,
    in_lock: bool,
    advised_line: Option<u8>,
    field: Option<&'a FieldName>,
    symbols: BTreeSet<&'a str>,
    code: BTreeSet<Address>,
    users: Threads,
    writers: Threads,
    samples: u64,
    watch_hits: u64,
}

pub enum Neighbours<'a> {
    Elements,
    /// Elements, of which each thread has several.
    Interleaved,
    Allocations,
    /// A smart pointer's count, and then the data that it counts references to.
    Count(&'a Part<'a>),
    /// Elements or allocations: nothing says which.
    Slots,
    Variables(&'a Part<'a>, &'a Part<'a>),
    /// In the order of their offsets.
    Writers(&'a Part<'a>, &'a Part<'a>),
    /// The written one, then the other.
    ReadMostly(&'a Part<'a>, &'a Part<'a>),
}

/// Busiest first.
pub struct Parts<'a>(Vec<Part<'a>>);

impl<'a> Parts<'a> {
    pub fn of(line: &'a Line) -> Self {
        let mut parts = BTreeMap::<u8, Part>::new();
        for access in line.accesses.iter().filter(|access| !access.value_unused) {
            let part = parts.entry(access.offset).or_default();
            part.offset = access.offset;
            part.size = part.size.max(access.size.unwrap_or(0));
            part.straddles |= access.straddles;
            part.in_lock |= access.in_lock;
            part.advised_line = part.advised_line.or(access.advised_line);
            part.field = part.field.or(access.field_paths.as_ref());
            part.symbols.extend(access.symbol.as_deref());
            part.symbols.extend(access.called().filter_map(|frame| frame.symbol.as_deref()));
            part.code.extend(access.code_address);
            part.users.insert((access.pid, access.tid));
            if matches!(access.kind, Some(Kind::Store | Kind::Rmw)) {
                part.writers.insert((access.pid, access.tid));
            }
            part.samples = part.samples.saturating_add(access.samples);
            part.watch_hits = part.watch_hits.saturating_add(access.watch_hits);
        }
        let mut parts: Vec<_> = parts.into_values().collect();
        parts.sort_by_key(|part| std::cmp::Reverse((part.samples, part.watch_hits)));
        parts.truncate(MOST_PARTS);
        Self(parts)
    }

    /// The busiest part that one thread writes and another uses.
    pub fn most_shared(&self) -> Option<&Part<'a>> {
        self.0.iter().find(|part| !part.writers.is_empty() && part.users.len() > 1)
    }

    /// The array that the busiest written element is in, if that has a name.
    pub fn array(&self) -> Option<FieldPath> {
        let mut paths = self.0.iter().filter(|part| !part.writers.is_empty()).flat_map(Part::paths);
        paths.find_map(|path| {
            let index = path.steps.iter().rposition(|step| matches!(step, Step::Index(_)))?;
            Some(FieldPath::new(path.object.clone(), path.steps[..index].to_vec()))
        })
    }

    /// The type of a written part that is a growable array's own pointers and length.
    pub fn container(&self) -> Option<&'static str> {
        let written = self.0.iter().filter(|part| !part.writers.is_empty());
        let mut types =
            written.flat_map(Part::paths).filter_map(|path| path.declared_type.as_ref());
        types
            .find_map(|name| CONTAINERS.iter().find(|(start, _)| name.starts_with(start)))
            .map(|(_, name)| *name)
    }

    pub fn straddler(&self) -> Option<&Part<'a>> {
        // A wide copy straddles lines as a matter of course.
        self.0.iter().find(|part| part.straddles && part.size < WORD_BYTES)
    }

    pub fn neighbours(&'a self, line: &Line) -> Option<Neighbours<'a>> {
        let pairs = || {
            let all =
                self.0.iter().flat_map(|written| self.0.iter().map(move |other| (written, other)));
            all.filter(|(written, other)| written.disturbs(other))
        };
        if let Some((one, other)) = pairs().find(|(one, other)| one.is_twin_of(other, line)) {
            let owns_several = self.0.iter().any(|third| {
                third.is_twin_of(one, line)
                    && third.offset != one.offset
                    && third.field != one.field
                    && third.writers == one.writers
            });
            return Some(match one.twins(other, line) {
                Neighbours::Elements if owns_several => Neighbours::Interleaved,
                twins => twins,
            });
        }
        // Parts with the same users are used together, and parting them is the last resort.
        let (written, other) =
            pairs().find(|(one, other)| one.users != other.users).or_else(|| pairs().next())?;
        let apart = line.objects.len() > 1 && written.root() != other.root();
        Some(match line.storage {
            _ if written.paths().iter().any(|path| path.counts_references)
                && written.is_reference_count() =>
            {
                Neighbours::Count(other)
            }
            Storage::Global if apart => Neighbours::Variables(written, other),
            Storage::Heap if apart => Neighbours::Allocations,
            _ if other.writers.is_subset(&written.writers) && other.writers != written.writers => {
                Neighbours::ReadMostly(written, other)
            }
            _ if written.offset < other.offset => Neighbours::Writers(written, other),
            _ => Neighbours::Writers(other, written),
        })
    }
}

impl Part<'_> {
    pub fn has_one_writer(&self) -> bool {
        self.writers.len() == 1
    }

    pub fn is_reference_count(&self) -> bool {
        self.mentions(&["strong", "refcount", "refcnt", "refs", "use_count", "arc"])
    }

    pub fn is_lock(&self) -> bool {
        self.in_lock
            || self.mentions(&[
                "lock", "unlock", "trylock", "mutex", "rwlock", "rwmutex", "spinlock", "futex",
                "monitor",
            ])
    }

    /// Whether the field or a function has one of these as a whole word: `clock` is no lock.
    fn mentions(&self, words: &[&str]) -> bool {
        let fields = self.paths().iter().flat_map(|path| path.members().chain([&path.object]));
        let mut names = self.symbols.iter().copied().chain(fields.map(|name| &**name));
        names.any(|name| {
            let name =
                format!("_{}_", name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_"));
            words.iter().any(|word| name.contains(&format!("_{word}_")))
        })
    }

    fn end(&self) -> u8 {
        self.offset.saturating_add(self.size.max(1))
    }

    /// Whether writes here take the line from a thread that uses other bytes.
    fn disturbs(&self, other: &Self) -> bool {
        let apart = self.end() <= other.offset || other.end() <= self.offset;
        let stay_together = self.advised_line.is_some() && self.advised_line == other.advised_line;
        apart
            && !stay_together
            && self.writers.iter().any(|writer| other.users.iter().any(|user| user != writer))
    }

    fn paths(&self) -> &[FieldPath] {
        self.field.map_or(&[], FieldName::paths)
    }

    fn has_step(&self, wanted: impl Fn(&Step) -> bool) -> bool {
        self.paths().iter().flat_map(|path| &path.steps).any(wanted)
    }

    fn root(&self) -> Option<&Text> {
        self.paths().first().map(|path| &path.object)
    }

    /// Its fields with their indexes left out, if they are fields and not just offsets.
    fn shape(&self) -> Option<BTreeSet<(&Text, Vec<&Text>)>> {
        let named = self.field.is_some() && !self.has_step(|step| matches!(step, Step::Offset(_)));
        named.then(|| self.paths().iter().map(|it| (&it.object, it.members().collect())).collect())
    }

    /// Whether the two are the same thing, once for each thread.
    fn is_twin_of(&self, other: &Self, line: &Line) -> bool {
        let alike = match (self.shape(), other.shape()) {
            (Some(one), Some(other)) => one == other,
            _ => {
                !self.code.is_disjoint(&other.code)
                    && (line.storage != Storage::Global || self.root() == other.root())
            }
        };
        alike && !other.writers.is_empty()
    }

    fn twins(&self, other: &Self, line: &Line) -> Neighbours<'static> {
        let indexed = self.field != other.field || self.has_step(|step| *step == Step::Index(None));
        let distance = u64::from(self.offset.abs_diff(other.offset));
        let bytes = line.packing.map(|packing| packing.bytes).or(line.object_bytes);
        let placement = line.packing.and_then(|packing| packing.placement);
        match bytes.filter(|_| line.storage == Storage::Heap) {
            _ if self.shape().is_some() && other.shape().is_some() && indexed => {
                Neighbours::Elements
            }
            // An array of Java objects holds only references to them.
            _ if line.language == Some(Language::Java) && self.field.is_some() => {
                Neighbours::Allocations
            }
            _ if placement == Some(Placement::Allocations) => Neighbours::Allocations,
            Some(bytes)
                if placement == Some(Placement::Elements) && distance.is_multiple_of(bytes) =>
            {
                Neighbours::Elements
            }
            // glibc's blocks are a multiple of 16 bytes apart, 32 at least, with a header each.
            Some(bytes) if bytes == distance && (distance < 32 || !distance.is_multiple_of(16)) => {
                Neighbours::Elements
            }
            Some(bytes) if !distance.is_multiple_of(bytes) => Neighbours::Allocations,
            _ => Neighbours::Slots,
        }
    }
}

impl fmt::Display for Part<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field {
            Some(field) => write!(f, "`{field}`"),
            None => write!(f, "the data at offset {}", self.offset),
        }
    }
}
