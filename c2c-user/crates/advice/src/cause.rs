//! How two parts of a line came to be neighbours.

use std::collections::BTreeSet;

use c2c_model::{
    Array, Container, ContainerKind, Declaration, FieldStep, Language, LineSize, MemberKind,
    Placement, Record, Text,
};

use super::Case;
use super::dialect::Dialect;
use super::parts::{Part, Parts, record};
use c2c_report::{Line, Storage};

/// Half of the usual line.
const SMALL_ARRAY: u64 = 32;

pub struct Clash<'a> {
    pub written: &'a Part<'a>,
    pub other: &'a Part<'a>,
    pub cause: Cause<'a>,
}

#[derive(Clone, Copy)]
pub enum Cause<'a> {
    /// With their indexes, if the struct is known.
    Fields(Option<(&'a Record, [usize; 2])>),
    Elements(Elements<'a>),
    /// Elements or allocations: nothing says which.
    Slots(Unit<'a>),
    Allocations([Unit<'a>; 2]),
    Variables,
    /// A smart pointer's count, beside the value that it counts references to.
    Count(Unit<'a>),
}

/// What has to get lines of its own.
#[derive(Clone, Copy)]
pub enum Unit<'a> {
    Record(&'a Record),
    /// A scalar or a library's type, by its name.
    Closed(&'a Text),
    /// One of an array of arrays.
    Row,
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Elements<'a> {
    pub unit: Unit<'a>,
    pub bytes: Option<u64>,
    /// From the line's first byte.
    pub start: Option<i64>,
    /// The holders of one of them, as far as the array. Empty for a bare pointer.
    pub holders: &'a [Container],
}

/// Busiest first. The model's layout says which parts clash, on the lines that have one.
pub fn clashes<'a>(case: &'a Case<'a>) -> Vec<Clash<'a>> {
    let is_laid_out = |pair: &[&Part; 2]| pair.iter().all(|part| part.advised_line.is_some());
    let all = || case.lines.iter().flat_map(Parts::clashes);
    let mut pairs: Vec<_> = all().filter(is_laid_out).collect();
    if pairs.is_empty() {
        // Parts with the same users are used together, and parting them is the last resort.
        pairs.extend(all().filter(|[one, other]| one.users != other.users));
    }
    if pairs.is_empty() {
        pairs.extend(all());
    }
    let with = |cause: fn(&'a Part<'a>, &'a Part<'a>, LineSize) -> Option<Cause<'a>>| {
        let clash = move |&[written, other]: &[_; 2]| {
            Some(Clash { written, other, cause: cause(written, other, case.size)? })
        };
        pairs.iter().filter_map(clash)
    };
    let declared: Vec<_> =
        with(|one, other, size| count(one, other).or_else(|| by_types(one, other, size))).collect();
    match declared.is_empty() {
        true => Vec::from_iter(
            with(as_twins).next().or_else(|| with(|one, other, _| by_names(one, other)).next()),
        ),
        false => declared,
    }
}

fn count<'a>(written: &Part<'a>, other: &Part<'a>) -> Option<Cause<'a>> {
    let value = match [written, other].map(Part::counts_references) {
        [true, false] => other,
        [false, true] => written,
        _ => return None,
    };
    Some(Cause::Count(unit(value.line, value.holders())))
}

fn by_types<'a>(one: &Part<'a>, other: &Part<'a>, size: LineSize) -> Option<Cause<'a>> {
    let (line, whole) = (one.line, [one.holders(), other.holders()]);
    let [own, its] = from_one_type(whole);
    let common = own.iter().zip(its).take_while(|(a, b)| is_same_object(a, b)).count();
    let units = [own, its].map(|holders| unit(line, &holders[common..]));
    let Some(last) = common.checked_sub(1) else {
        let (first, second) = (own.first()?, its.first()?);
        return Some(match &first.shape {
            ContainerKind::Variable { .. } => Cause::Variables,
            _ if !is_same_type(first, second) => Cause::Allocations(units),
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
            let is_small = array
                .count
                .is_some_and(|count| count.saturating_mul(array.element_bytes) <= SMALL_ARRAY);
            let outer = &whole[0][..whole[0].len() - own.len() + last];
            if let [
                holders @ ..,
                inner @ Container { start: None, shape: ContainerKind::Record { .. } },
            ] = outer
                && let Some(Container { shape: ContainerKind::Array(around), .. }) =
                    holders.last().filter(|_| is_small)
            {
                let (unit, bytes) =
                    (unit(line, std::slice::from_ref(inner)), Some(around.element_bytes));
                return Some(Cause::Elements(Elements { unit, bytes, start: None, holders }));
            }
            let unit = if own.len() == common { Unit::Closed(&array.element) } else { units[0] };
            let holders = &whole[0][..whole[0].len() - own.len() + common];
            let (bytes, start) = (Some(array.element_bytes), array.element_start);
            Some(Cause::Elements(Elements { unit, bytes, start, holders }))
        }
        _ => {
            let ((record, first), (_, second)) =
                (record(line, &own[last])?, record(line, &its[last])?);
            match record.members[first.max(second)].kind {
                _ if first == second => None,
                // Only its own class can align a base.
                MemberKind::Implicit => Some(Cause::Allocations(units)),
                _ => Some(Cause::Fields(Some((record, [first, second])))),
            }
        }
    }
}

/// One function may know of less around an object than another does.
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
        ContainerKind::Library { name, .. } => Unit::Closed(name),
        ContainerKind::Array(_) => Unit::Row,
        ContainerKind::Record { .. } => {
            record(line, outer).map_or(Unit::Unknown, |it| Unit::Record(it.0))
        }
    }
}

/// Of two objects of one type, whose starts are `distance` apart.
fn on_the_heap<'a>(
    line: &Line,
    size: LineSize,
    unit: Unit<'a>,
    bytes: Option<u64>,
    distance: u64,
    start: Option<i64>,
) -> Cause<'a> {
    // The largest type that the code knows may hold both.
    let packing = line.packing.filter(|it| bytes.is_none_or(|own| it.bytes <= own.max(distance)));
    let bytes = packing.map(|packing| packing.bytes).max(bytes).filter(|it| *it > 0);
    let (elements, allocations) = (
        Cause::Elements(Elements { unit, bytes, start, holders: &[] }),
        Cause::Allocations([unit; 2]),
    );
    match (packing.and_then(|packing| packing.placement), bytes) {
        // An array of Java objects holds only references to them.
        _ if line.language == Some(Language::Java) => allocations,
        (Some(Placement::Allocations), _) => allocations,
        (_, Some(bytes)) if !distance.is_multiple_of(bytes) => allocations,
        (Some(Placement::Elements), _) => elements,
        // glibc's blocks are a multiple of 16 bytes apart, 32 at least, with a header each. An
        // allocator without headers starts a block of whole lines on a line.
        (_, Some(bytes))
            if bytes == distance && (bytes < 32 || bytes % 16 > 0 || bytes % size.bytes() == 0) =>
        {
            elements
        }
        _ => Cause::Slots(unit),
    }
}

/// If the two are the same thing, once for each thread.
fn as_twins<'a>(one: &Part<'a>, other: &Part<'a>, size: LineSize) -> Option<Cause<'a>> {
    let line = one.line;
    is_twin(one, other).then_some(())?;
    let path = one.paths().first();
    let is_element = path.is_some_and(|it| matches!(it.steps.last(), Some(FieldStep::Index(_))));
    let closed = path.filter(|_| is_element).and_then(|it| it.declared_type.as_ref());
    let (unit, bytes) = (closed.map_or(Unit::Unknown, Unit::Closed), path.and_then(|it| it.bytes));
    let is_indexed =
        one.field != other.field || has_step(one, |step| *step == FieldStep::Index(None));
    Some(match line.storage {
        _ if shape(one).is_some() && shape(other).is_some() && is_indexed => {
            let bytes = bytes.filter(|_| is_element);
            Cause::Elements(Elements { unit, bytes, start: None, holders: &[] })
        }
        Storage::Heap if one.field.is_some() || line.language != Some(Language::Java) => {
            let distance = one.offset.abs_diff(other.offset).into();
            on_the_heap(line, size, unit, line.object_bytes, distance, None)
        }
        _ => Cause::Slots(unit),
    })
}

fn by_names<'a>(one: &Part<'a>, other: &Part<'a>) -> Option<Cause<'a>> {
    Some(match (one.line.storage, one.line.objects.len() > 1 && root(one) != root(other)) {
        (Storage::Global, true) => Cause::Variables,
        (Storage::Heap, true) => Cause::Allocations([Unit::Unknown; 2]),
        _ => Cause::Fields(None),
    })
}

pub fn is_twin(one: &Part, other: &Part) -> bool {
    let code =
        |part: &Part| BTreeSet::from_iter(part.accesses.iter().filter_map(|it| it.code_address));
    let alike = match (shape(one), shape(other)) {
        (Some(one), Some(other)) => one == other,
        _ => {
            !code(one).is_disjoint(&code(other))
                && (one.line.storage != Storage::Global || root(one) == root(other))
        }
    };
    alike && other.is_written()
}

/// Its fields with their indexes left out, if they are fields and not just offsets.
fn shape<'a>(part: &Part<'a>) -> Option<BTreeSet<(&'a Text, Vec<&'a Text>)>> {
    let named =
        part.field.is_some() && !has_step(part, |step| matches!(step, FieldStep::Offset(_)));
    named.then(|| part.paths().iter().map(|it| (&it.object, it.members().collect())).collect())
}

fn has_step(part: &Part, wanted: impl Fn(&FieldStep) -> bool) -> bool {
    part.paths().iter().flat_map(|path| &path.steps).any(wanted)
}

fn root<'a>(part: &Part<'a>) -> Option<&'a Text> {
    part.paths().first().map(|path| &path.object)
}

impl<'a> Elements<'a> {
    /// How far into a line each starts, if each is a whole number of lines long.
    pub fn shift(&self, size: LineSize) -> Option<i64> {
        self.bytes.filter(|bytes| bytes.is_multiple_of(size.bytes()))?;
        Some(self.start?.rem_euclid(size.bytes().cast_signed()))
    }

    /// The array's dimensions, from the outermost to the one that tells the two apart.
    pub fn dimensions(&self) -> Vec<&'a Array> {
        let arrays = self.holders.iter().rev().map_while(|holder| match &holder.shape {
            ContainerKind::Array(array) => Some(array),
            _ => None,
        });
        let mut arrays: Vec<_> = arrays.collect();
        arrays.reverse();
        arrays
    }

    /// As the array's own declaration is, which is a variable's or a member's.
    pub fn spell(&self, declaration: &Declaration, dialect: Dialect) -> String {
        match self.holders.iter().any(|holder| matches!(holder.shape, ContainerKind::Record { .. }))
        {
            true => dialect.member(declaration),
            false => dialect.variable(declaration),
        }
    }

    /// Of the variable or the member that the array is, with its bytes.
    pub fn declaration(&self, line: &'a Line) -> Option<(&'a Declaration, u64)> {
        self.holders.iter().rev().find_map(|holder| match &holder.shape {
            ContainerKind::Variable { declaration, bytes, .. } => Some((declaration, *bytes)),
            _ => record(line, holder).map(|(record, member)| {
                (&record.members[member].declaration, record.members[member].bytes)
            }),
        })
    }
}
