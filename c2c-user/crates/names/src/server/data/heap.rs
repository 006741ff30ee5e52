//! Lines with no symbol: each instruction says what type it takes the memory for, and an object
//! that one of them places in the line names the other accesses to it too.

use c2c_model::DataName;
use c2c_model::{FieldPath, LineSize, Step};

use super::Access;
use super::object::{Name, Object, Root, distinct, field, overlap, together, whole};
use crate::server::Unnamed;
use crate::server::dwarf::Type;
use crate::server::flow::{Pointer, TypedOperand};

/// What one instruction shows.
struct Sighting {
    ty: Type,
    names: Vec<Name>,
    /// The structs around the accessed field.
    within: Vec<Type>,
    /// Unset if the access has an unknown index, or an unknown offset in the line.
    object: Option<Object>,
}

pub fn name(accesses: &[Access], line: LineSize) -> DataName {
    let sightings: Vec<_> = accesses.iter().map(sight).collect();
    let objects =
        layout(sightings.iter().flatten().filter_map(|sighting| sighting.object.as_ref()), line);
    let names: Vec<Result<Vec<Name>, Unnamed>> = accesses
        .iter()
        .zip(sightings)
        .map(|(access, own)| {
            let around =
                objects.iter().find(|object| object.overlaps(&access.bytes)).filter(|object| {
                    own.as_ref()
                        .ok()
                        .is_none_or(|own| access.exact && contains(object, &access.bytes, own.ty))
                });
            match around.map(|object| object.names(&access.bytes)).filter(|names| !names.is_empty())
            {
                Some(names) => Ok(names),
                None => own.map(|own| own.names).or_else(|why| element(access).ok_or(why)),
            }
        })
        .collect();

    let bytes = distinct(accesses.iter().map(|access| access.bytes.clone()));
    let mut fields: Vec<_> =
        objects.iter().flat_map(|object| object.fields(&bytes, line)).collect();
    let accessed: Vec<_> = names.iter().map(|names| together(names.as_ref().ok()?)).collect();
    for (access, name) in accesses.iter().zip(&accessed).filter(|(access, _)| access.exact) {
        let taken = fields.iter().any(|known| {
            overlap(
                &(known.offset.into()..i64::from(known.offset) + i64::from(known.size)),
                &access.bytes,
            )
        });
        fields.extend(
            name.clone().filter(|_| !taken).and_then(|name| field(&access.bytes, name, line)),
        );
    }
    fields.sort_by_key(|field| field.offset);

    // A reference count and what it counts are one object.
    let mut named: Vec<_> = names.iter().flatten().flatten().collect();
    if !named.iter().all(|name| name.path.counts_references) {
        named.retain(|name| !name.path.counts_references);
    }
    let roots = distinct(named.iter().map(|name| (&name.path.object, name.root_bytes)));
    DataName {
        global: false,
        objects: distinct(roots.iter().map(|(root, _)| (*root).clone())),
        object_bytes: if let [(_, Some(bytes))] = roots[..] { bytes.try_into().ok() } else { None },
        accessed,
        fields,
        // The reason of an access whose instruction is known says more.
        unnamed: names
            .iter()
            .zip(accesses)
            .filter(|(names, _)| names.is_err())
            .max_by_key(|(_, access)| (access.operand.is_ok(), access.exact))
            .and_then(|(names, _)| names.clone().err()),
    }
}

/// The outermost of the structs that an instruction's address is known to lie in.
fn sight(access: &Access) -> Result<Sighting, Unnamed> {
    let operand = access.operand.as_ref().map_err(Unnamed::clone)?;
    let mut sightings: Vec<_> =
        operand.objects.iter().filter_map(|pointer| through(pointer, operand, access)).collect();
    sightings.sort_by_key(|sighting| {
        (sighting.ty.size(), sighting.within.len(), sighting.object.is_some())
    });
    let outermost = sightings.pop().ok_or_else(|| untyped(operand))?;
    let last_step = |sighting: &Sighting| {
        sighting.names.first().and_then(|name| name.path.members().next_back().cloned())
    };
    let agrees = |inner: &Sighting| {
        outermost.within.contains(&inner.ty)
            && (last_step(inner).is_none()
                || last_step(inner) == last_step(&outermost)
                || outermost.names.len() > 1)
    };
    if sightings.iter().all(agrees) {
        Ok(outermost)
    } else {
        Err("the code casts this memory between unrelated types, so none is shown".into())
    }
}

fn through(pointer: &Pointer, operand: &TypedOperand, access: &Access) -> Option<Sighting> {
    let (ty, offset) = pointer.reduced()?;
    let start = access.bytes.start.checked_sub(offset)?;
    let bytes = access.bytes.start..access.bytes.start + i64::from(operand.size);
    // An array of unstated length reaches past its struct's size.
    let object = Object {
        start,
        size: ty.size()?.max(offset.checked_add(operand.size.into())?),
        ty: Some(ty),
        root: Root::Allocation,
    };
    let within =
        object.leaves(&bytes).into_iter().flat_map(|leaf| leaf.within).chain([ty]).collect();
    let mut names = object.names(&bytes);
    let whole_structs =
        offset < ty.size()? && pointer.at.stride.is_multiple_of(ty.size()?.unsigned_abs());
    let indexed = pointer.at.stride > 0 && !whole_structs;
    if indexed {
        names.iter_mut().for_each(|name| name.path.forget_indexes());
    }
    (!names.is_empty()).then(|| Sighting {
        ty,
        names,
        within,
        object: (access.exact && !indexed).then_some(object),
    })
}

/// An element of an array of scalars has no field, but the pointer to the array has a name.
fn element(access: &Access) -> Option<Vec<Name>> {
    let operand = access.operand.as_ref().ok()?;
    let root = operand.objects.iter().find_map(|pointer| {
        let (ty, _) =
            pointer.reduced().filter(|_| pointer.ty.is_repeated() || pointer.at.stride > 0)?;
        pointer.via.filter(|_| ty.size() >= Some(operand.size.into()))
    })?;
    Some(vec![FieldPath::new(root, [Step::Index(None)]).into()])
}

fn untyped(operand: &TypedOperand) -> Unnamed {
    let known = operand.objects.iter().filter(|pointer| pointer.reduced().is_some());
    match known.filter_map(|pointer| pointer.ty.name()).next() {
        _ if operand.in_library => "the access is in a library's function that was not inlined, and only its caller knows the field; build with optimisation (-O2, or --release with `debug = true`)".into(),
        Some(name) => format!("the accessing function knows this memory only as `{name}`; its callers (-g) know the field").into(),
        None => "the debug information has no variable for the address; build with all of it (-g, or `debug = true`), or with less optimisation (-Og)".into(),
    }
}

fn contains(object: &Object, bytes: &std::ops::Range<i64>, ty: Type) -> bool {
    object.ty == Some(ty) || object.leaves(bytes).iter().any(|leaf| leaf.within.contains(&ty))
}

/// The outermost objects. Where two contradict each other, as when memory is reused, neither
/// counts.
fn layout<'a>(sighted: impl Iterator<Item = &'a Object>, line: LineSize) -> Vec<Object> {
    let mut all: Vec<&Object> = Vec::new();
    for object in sighted {
        match all.iter_mut().find(|known| (known.ty, known.start) == (object.ty, object.start)) {
            Some(known) if known.size < object.size => *known = object,
            Some(_) => {}
            None => all.push(object),
        }
    }
    let inside = |inner: &Object, outer: &Object| {
        let bytes = inner.bytes();
        outer.start <= bytes.start
            && bytes.end <= outer.bytes().end
            && inner.ty != outer.ty
            && inner.ty.is_some_and(|ty| {
                contains(outer, &(bytes.start.max(0)..bytes.end.min(whole(line).end)), ty)
            })
    };
    let outermost: Vec<&Object> =
        all.iter().copied().filter(|inner| !all.iter().any(|outer| inside(inner, outer))).collect();
    let undisputed = |object: &&&Object| {
        outermost.iter().filter(|other| other.overlaps(&object.bytes())).count() == 1
    };
    outermost.iter().filter(undisputed).map(|&object| object.clone()).collect()
}
