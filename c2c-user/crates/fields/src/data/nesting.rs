//! Follows each accessed byte of a line inwards, through the structs and arrays that hold it.

use c2c_dwarf::{Die, MAX_DEPTH, Type, TypeShape};
use c2c_model::{Array, Container, ContainerKind, Language, Nesting, Record};
use rustc_hash::FxHashMap;

use super::access::LineAccess;
use super::object::{LineObject, ref_count_name};

/// The description of each struct that has been seen. It is `None` for a struct that the user
/// cannot rearrange.
pub type RecordCache = FxHashMap<Type, Option<Record>>;

/// Builds a line's [`Nesting`]: the variables, structs and arrays that contain each accessed byte.
pub struct NestingBuilder<'a> {
    /// The language to assume where the debug information states none.
    language: Language,
    records: &'a mut RecordCache,
    /// The type of each of `nesting.records`.
    types: Vec<Type>,
    nesting: Nesting,
}

impl<'a> NestingBuilder<'a> {
    #[allow(clippy::mutable_key_type, reason = "a type's hash does not depend on its caches")]
    pub fn new(records: &'a mut RecordCache, language: Language) -> Self {
        Self { language, records, types: Vec::new(), nesting: Nesting::default() }
    }

    /// Adds the containers of an access within an object. `stride` is zero, or else the number of
    /// bytes by which an unknown index moves the access.
    pub fn add(&mut self, access: &LineAccess, object: &LineObject, stride: u64) {
        let Ok(offset) = u8::try_from(access.bytes.start.max(0)) else { return };
        if !access.exact || self.nesting.containers.iter().any(|(known, _)| *known == offset) {
            return;
        }
        let mut containers = Vec::from_iter(object.declared.map(|it| self.variable(it, object)));
        self.descend(object, offset.into(), &mut containers);
        if stride == 0 || forget_places(&mut containers, stride).is_some() {
            self.nesting.containers.push((offset, containers));
        }
    }

    pub fn finish(self) -> Nesting {
        self.nesting
    }

    fn variable(&self, die: Die, object: &LineObject) -> Container {
        let language = die.language().unwrap_or(self.language);
        let (declaration, bytes) = (die.declaration(language), object.size.unsigned_abs());
        at(object.start, ContainerKind::Variable { declaration, bytes, language })
    }

    /// Appends the structs and arrays of an object that contain a byte, from the outside in.
    fn descend(&mut self, object: &LineObject, byte: i64, into: &mut Vec<Container>) -> Option<()> {
        let (mut ty, mut start) = (object.ty?, object.start);
        for _ in 0..MAX_DEPTH {
            let offset = byte.checked_sub(start).filter(|it| *it >= 0)?;
            let (shape, inner, skip) = match ty.shape() {
                TypeShape::Array { element, count } => {
                    let size = element.size().filter(|size| *size > 0)?;
                    let skip = offset - offset % size;
                    let array = Array {
                        element: element.spelled().into(),
                        element_bytes: size.unsigned_abs(),
                        count: count.map(i64::unsigned_abs),
                        element_start: Some(start + skip),
                    };
                    (Some(ContainerKind::Array(array)), Some(element), skip)
                }
                TypeShape::Record(members) => {
                    let there = members.iter().enumerate().filter(|(_, it)| it.contains(offset));
                    // An empty base class has the address of a real member.
                    let (index, member) = there.max_by_key(|(_, it)| it.end.unwrap_or(i64::MAX))?;
                    let shape = self.record(ty, index).or_else(|| library(ty, into.last()));
                    let is_closed = ty.hides(member) || ty.is_union() && ty.is_users();
                    (shape, (!is_closed).then_some(member.ty), member.start)
                }
                _ => (library(ty, into.last()), None, 0),
            };
            into.extend(shape.map(|shape| at(start, shape)));
            (ty, start) = (inner?, start.checked_add(skip)?);
        }
        None
    }

    fn record(&mut self, ty: Type, member: usize) -> Option<ContainerKind> {
        let described = self.records.entry(ty).or_insert_with(|| ty.record(self.language));
        let record = self.types.iter().position(|known| *known == ty).or_else(|| {
            self.nesting.records.push(described.clone()?);
            self.types.push(ty);
            Some(self.types.len() - 1)
        })?;
        Some(ContainerKind::Record { record, member })
    }
}

fn at(start: i64, shape: ContainerKind) -> Container {
    Container { start: Some(start), shape }
}

/// Describes a library's type as a container. Where several are nested, only the outermost is kept,
/// since only that appears in the user's code.
fn library(ty: Type, outer: Option<&Container>) -> Option<ContainerKind> {
    let outer = outer.map(|it| &it.shape);
    let is_wrapped = matches!(outer, Some(ContainerKind::Library { counts_references: false, .. }));
    let counts_references = ty.name().as_deref().and_then(ref_count_name).is_some();
    let bytes = ty.size().filter(|_| ty.is_record() && !is_wrapped)?.unsigned_abs();
    Some(ContainerKind::Library { name: ty.spelled().into(), bytes, counts_references })
}

/// Clears the positions that an unknown index makes uncertain. Only the innermost element that the
/// index can choose keeps its place. Returns `None` if no array fits the stride.
fn forget_places(containers: &mut [Container], stride: u64) -> Option<()> {
    let is_indexed = |it: &Container| {
        let ContainerKind::Array(array) = &it.shape else { return false };
        let whole = array.count.and_then(|count| count.checked_mul(array.element_bytes));
        stride.is_multiple_of(array.element_bytes)
            && whole.is_none_or(|it| !stride.is_multiple_of(it))
    };
    let indexed = containers.iter().rposition(is_indexed)?;
    for (depth, container) in containers.iter_mut().enumerate().take(indexed + 1) {
        container.start = None;
        if let ContainerKind::Array(array) = &mut container.shape {
            array.element_start.take_if(|_| depth < indexed);
        }
    }
    Some(())
}
