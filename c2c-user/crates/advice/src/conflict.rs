//! Finds the parts of a line that conflict, and works out why they are neighbours.

use std::collections::BTreeSet;

use c2c_model::{
    Array, Container, ContainerKind, Declaration, FieldStep, Language, LineSize, MemberKind,
    Placement, Record, Text,
};
use c2c_report::{Line, Storage};

use super::dialect::Dialect;
use super::facts::Facts;
use super::parts::{LinePart, LineParts, record};

/// An array of at most this many bytes, which is half of the usual line, counts as small.
const SMALL_ARRAY: u64 = 32;

/// A written part of a line, and another part whose users lose the line to those writes.
pub struct Conflict<'a> {
    pub written: &'a LinePart<'a>,
    pub other: &'a LinePart<'a>,
    pub relation: Relation<'a>,
}

/// How two parts came to be in one line.
#[derive(Clone, Copy)]
pub enum Relation<'a> {
    /// They are members of one struct. If it is known, it comes with their indexes.
    Fields(Option<(&'a Record, [usize; 2])>),
    /// They are in different elements of one array.
    Elements(Elements<'a>),
    /// They are in array elements or in separate allocations, and nothing says which.
    Slots(Unit<'a>),
    /// They are in separate allocations.
    Allocations([Unit<'a>; 2]),
    /// They are in separate global variables.
    Variables,
    /// One is a smart pointer's count, and the other is in the value that it counts references to.
    Count(Unit<'a>),
}

/// The type whose objects each have to get cache lines of their own.
#[derive(Clone, Copy)]
pub enum Unit<'a> {
    Record(&'a Record),
    /// This is a scalar or a library's type, whose declaration the user cannot change.
    Opaque(&'a Text),
    /// This is one row of an array of arrays.
    Row,
    Unknown,
}

/// An array whose elements share a line.
#[derive(Clone, Copy)]
pub struct Elements<'a> {
    pub unit: Unit<'a>,
    /// The size of one element.
    pub bytes: Option<u64>,
    /// Where one element starts, counted from the line's first byte.
    pub start: Option<i64>,
    /// The containers of one element, from the outermost as far as the array. An array behind a
    /// bare pointer has none.
    pub holders: &'a [Container],
}

/// Returns a finding's conflicts, busiest first. On lines that have an advised layout, that layout
/// says which parts conflict.
pub fn conflicts<'a>(facts: &'a Facts<'a>) -> Vec<Conflict<'a>> {
    let is_laid_out = |pair: &[&LinePart; 2]| pair.iter().all(|part| part.advised_line.is_some());
    let all = || facts.lines.iter().flat_map(LineParts::conflicts);
    let mut pairs: Vec<_> = all().filter(is_laid_out).collect();
    if pairs.is_empty() {
        // Parts with the same users are used together, so separating them is the last resort.
        pairs.extend(all().filter(|[one, other]| one.users != other.users));
    }
    if pairs.is_empty() {
        pairs.extend(all());
    }
    let with =
        |relation: fn(&'a LinePart<'a>, &'a LinePart<'a>, LineSize) -> Option<Relation<'a>>| {
            let conflict = move |&[written, other]: &[_; 2]| {
                Some(Conflict { written, other, relation: relation(written, other, facts.size)? })
            };
            pairs.iter().filter_map(conflict)
        };
    let declared: Vec<_> =
        with(|one, other, size| count(one, other).or_else(|| by_types(one, other, size))).collect();
    if !declared.is_empty() {
        return declared;
    }
    Vec::from_iter(with(as_twins).chain(with(|one, other, _| by_names(one, other))).next())
}

fn count<'a>(written: &LinePart<'a>, other: &LinePart<'a>) -> Option<Relation<'a>> {
    let value = match [written, other].map(LinePart::counts_references) {
        [true, false] => other,
        [false, true] => written,
        _ => return None,
    };
    Some(Relation::Count(unit(value.line, value.holders())))
}

/// Relates two parts by the declared types that hold them.
fn by_types<'a>(one: &LinePart<'a>, other: &LinePart<'a>, size: LineSize) -> Option<Relation<'a>> {
    let (line, whole) = (one.line, [one.holders(), other.holders()]);
    let [own, its] = from_one_type(whole);
    let common = own.iter().zip(its).take_while(|(a, b)| is_same_object(a, b)).count();
    let units = [own, its].map(|holders| unit(line, &holders[common..]));
    let Some(last) = common.checked_sub(1) else {
        let (first, second) = (own.first()?, its.first()?);
        return Some(match &first.shape {
            ContainerKind::Variable { .. } => Relation::Variables,
            _ if !is_same_type(first, second) => Relation::Allocations(units),
            shape => {
                let bytes = match shape {
                    ContainerKind::Library { bytes, .. } => Some(*bytes),
                    _ => record(line, first).map(|(record, _)| record.bytes),
                };
                let distance = first.start?.abs_diff(second.start?);
                on_the_heap(line, size, units[0], bytes, distance, first.start)
            }
        });
    };
    match (&own[last].shape, &its[last].shape) {
        (ContainerKind::Array(array), ContainerKind::Array(twin))
            if array.element_start.zip(twin.element_start).is_some_and(|(own, its)| own != its) =>
        {
            // With two unknown indexes, so small an array is more likely to be one thread's own.
            let bytes = array.count.map(|count| count.saturating_mul(array.element_bytes));
            let is_small = bytes.is_some_and(|bytes| bytes <= SMALL_ARRAY);
            let outer = &whole[0][..whole[0].len() - own.len() + last];
            if is_small
                && let [holders @ .., inner] = outer
                && let Container { start: None, shape: ContainerKind::Record { .. } } = inner
                && let Some(Container { shape: ContainerKind::Array(around), .. }) = holders.last()
            {
                let unit = unit(line, std::slice::from_ref(inner));
                let bytes = Some(around.element_bytes);
                return Some(Relation::Elements(Elements { unit, bytes, start: None, holders }));
            }
            let unit = if own.len() == common { Unit::Opaque(&array.element) } else { units[0] };
            let holders = &whole[0][..whole[0].len() - own.len() + common];
            let (bytes, start) = (Some(array.element_bytes), array.element_start);
            Some(Relation::Elements(Elements { unit, bytes, start, holders }))
        }
        _ => {
            let ((record, first), (_, second)) =
                (record(line, &own[last])?, record(line, &its[last])?);
            match record.members[first.max(second)].kind {
                _ if first == second => None,
                // Only its own class can align a base.
                MemberKind::Implicit => Some(Relation::Allocations(units)),
                _ => Some(Relation::Fields(Some((record, [first, second])))),
            }
        }
    }
}

/// Trims the longer list of containers, so that both start at the same type. One function may know
/// less of what is around an object than another does.
fn from_one_type([one, other]: [&[Container]; 2]) -> [&[Container]; 2] {
    fn from<'a>(longer: &'a [Container], shorter: &[Container]) -> &'a [Container] {
        let place = |root| longer.iter().position(|it| is_same_type(it, root));
        &longer[shorter.first().and_then(place).unwrap_or(0)..]
    }
    if one.len() > other.len() { [from(one, other), other] } else { [one, from(other, one)] }
}

fn is_same_object(one: &Container, other: &Container) -> bool {
    one.start.zip(other.start).is_none_or(|(own, its)| own == its) && is_same_type(one, other)
}

fn is_same_type(one: &Container, other: &Container) -> bool {
    match (&one.shape, &other.shape) {
        (ContainerKind::Record { record, .. }, ContainerKind::Record { record: its, .. }) => {
            record == its
        }
        (ContainerKind::Array(one), ContainerKind::Array(other)) => one.element == other.element,
        (one, other) => one == other,
    }
}

fn unit<'a>(line: &'a Line, holders: &'a [Container]) -> Unit<'a> {
    let Some((outer, inner)) = holders.split_first() else { return Unit::Unknown };
    match &outer.shape {
        ContainerKind::Library { counts_references: true, .. } | ContainerKind::Variable { .. } => {
            unit(line, inner)
        }
        ContainerKind::Library { name, .. } => Unit::Opaque(name),
        ContainerKind::Array(_) => Unit::Row,
        ContainerKind::Record { .. } => {
            record(line, outer).map_or(Unit::Unknown, |it| Unit::Record(it.0))
        }
    }
}

/// Relates two heap objects of one type, whose starts are `distance` apart.
fn on_the_heap<'a>(
    line: &Line,
    size: LineSize,
    unit: Unit<'a>,
    bytes: Option<u64>,
    distance: u64,
    start: Option<i64>,
) -> Relation<'a> {
    // The largest type that the code knows may hold both.
    let packing = line.packing.filter(|it| bytes.is_none_or(|own| it.bytes <= own.max(distance)));
    let bytes = packing.map(|packing| packing.bytes).max(bytes).filter(|it| *it > 0);
    let elements = Relation::Elements(Elements { unit, bytes, start, holders: &[] });
    let allocations = Relation::Allocations([unit; 2]);
    // glibc's blocks are a multiple of 16 bytes apart, 32 at least, with a header each. An
    // allocator without headers starts a block of whole lines on a line.
    let is_no_block =
        |bytes: u64| bytes < 32 || !bytes.is_multiple_of(16) || bytes.is_multiple_of(size.bytes());
    match (packing.and_then(|packing| packing.placement), bytes) {
        // An array of Java objects holds only references to them.
        _ if line.language == Some(Language::Java) => allocations,
        (Some(Placement::Allocations), _) => allocations,
        (_, Some(bytes)) if !distance.is_multiple_of(bytes) => allocations,
        (Some(Placement::Elements), _) => elements,
        (_, Some(bytes)) if bytes == distance && is_no_block(bytes) => elements,
        _ => Relation::Slots(unit),
    }
}

/// Relates two parts if they are each thread's own copy of the same thing.
fn as_twins<'a>(one: &LinePart<'a>, other: &LinePart<'a>, size: LineSize) -> Option<Relation<'a>> {
    let line = one.line;
    is_twin(one, other).then_some(())?;
    let path = one.paths().first();
    let is_element = path.is_some_and(|it| matches!(it.steps.last(), Some(FieldStep::Index(_))));
    let closed = path.filter(|_| is_element).and_then(|it| it.declared_type.as_ref());
    let (unit, bytes) = (closed.map_or(Unit::Unknown, Unit::Opaque), path.and_then(|it| it.bytes));
    let is_indexed =
        one.field != other.field || has_step(one, |step| *step == FieldStep::Index(None));
    Some(match line.storage {
        _ if shape(one).is_some() && shape(other).is_some() && is_indexed => {
            let bytes = bytes.filter(|_| is_element);
            Relation::Elements(Elements { unit, bytes, start: None, holders: &[] })
        }
        Storage::Heap if one.field.is_some() || line.language != Some(Language::Java) => {
            let distance = one.offset.abs_diff(other.offset).into();
            on_the_heap(line, size, unit, line.object_bytes, distance, None)
        }
        _ => Relation::Slots(unit),
    })
}

/// Relates two parts by their names alone.
fn by_names<'a>(one: &LinePart<'a>, other: &LinePart<'a>) -> Option<Relation<'a>> {
    Some(match (one.line.storage, one.line.objects.len() > 1 && root(one) != root(other)) {
        (Storage::Global, true) => Relation::Variables,
        (Storage::Heap, true) => Relation::Allocations([Unit::Unknown; 2]),
        _ => Relation::Fields(None),
    })
}

/// Returns whether `other` is a written copy of the same field, or is used by the same
/// instructions.
pub fn is_twin(one: &LinePart, other: &LinePart) -> bool {
    let code = |part: &LinePart| {
        BTreeSet::from_iter(part.accesses.iter().filter_map(|it| it.code_address))
    };
    let alike = match (shape(one), shape(other)) {
        (Some(one), Some(other)) => one == other,
        _ => {
            !code(one).is_disjoint(&code(other))
                && (one.line.storage != Storage::Global || root(one) == root(other))
        }
    };
    alike && other.is_written()
}

/// Returns a part's fields without their indexes, if they are fields and not just offsets.
fn shape<'a>(part: &LinePart<'a>) -> Option<BTreeSet<(&'a Text, Vec<&'a Text>)>> {
    let named =
        part.field.is_some() && !has_step(part, |step| matches!(step, FieldStep::Offset(_)));
    named.then(|| part.paths().iter().map(|it| (&it.object, it.members().collect())).collect())
}

fn has_step(part: &LinePart, wanted: impl Fn(&FieldStep) -> bool) -> bool {
    part.paths().iter().flat_map(|path| &path.steps).any(wanted)
}

fn root<'a>(part: &LinePart<'a>) -> Option<&'a Text> {
    part.paths().first().map(|path| &path.object)
}

impl<'a> Elements<'a> {
    /// Returns how far into a line each element starts, if each is a whole number of lines long.
    pub fn shift(&self, size: LineSize) -> Option<i64> {
        self.bytes.filter(|bytes| bytes.is_multiple_of(size.bytes()))?;
        Some(self.start?.rem_euclid(size.bytes().cast_signed()))
    }

    /// Returns the array's dimensions, from the outermost to the one that tells the two parts
    /// apart.
    pub fn dimensions(&self) -> Vec<&'a Array> {
        let arrays = self.holders.iter().rev().map_while(|holder| match &holder.shape {
            ContainerKind::Array(array) => Some(array),
            _ => None,
        });
        let mut arrays: Vec<_> = arrays.collect();
        arrays.reverse();
        arrays
    }

    /// Spells a declaration as a member's or as a variable's, whichever the array is.
    pub fn spell(&self, declaration: &Declaration, dialect: Dialect) -> String {
        let is_member =
            self.holders.iter().any(|it| matches!(it.shape, ContainerKind::Record { .. }));
        if is_member { dialect.member(declaration) } else { dialect.variable(declaration) }
    }

    /// Returns the declaration and the size of the variable or the member that the array is.
    pub fn declaration(&self, line: &'a Line) -> Option<(&'a Declaration, u64)> {
        self.holders.iter().rev().find_map(|holder| match &holder.shape {
            ContainerKind::Variable { declaration, bytes, .. } => Some((declaration, *bytes)),
            _ => record(line, holder).map(|(record, member)| {
                (&record.members[member].declaration, record.members[member].bytes)
            }),
        })
    }
}
