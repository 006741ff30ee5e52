//! Names lines that have no symbol, such as those on the heap.
//!
//! Each instruction shows which type it takes the memory for. Once one of them places an object in
//! the line, that object names the other accesses to it too.

use c2c_dwarf::{Bytes, Leaf, PointerName, Type, overlap};
use c2c_model::{DataName, LineSize, PlacedField};
use c2c_names_wire::Reason;

use super::access::LineAccess;
use super::inference::{Inference, Specificity, choices, infer, packing};
use super::nesting::NestingBuilder;
use super::object::{LineObject, RootedPath, distinct, field, together, whole};

pub fn name(accesses: &[LineAccess], line: LineSize, mut nesting: NestingBuilder) -> DataName {
    let mut inferences: Vec<_> = accesses.iter().map(infer).collect();
    resolve_choices(accesses, &mut inferences);
    let inferred: Vec<_> = inferences.iter().flatten().collect();
    let objects = layout(inferred.iter().filter_map(|inference| inference.object.as_ref()), line);
    let names: Vec<_> = (accesses.iter().zip(&inferences))
        .map(|(access, own)| best_names(access, own, &objects, &inferred))
        .collect();

    for (access, own) in accesses.iter().zip(&inferences) {
        let placed = objects.iter().find(|object| object.overlaps(&access.bytes)).map(|it| (it, 0));
        // An access with an unknown index may know of a larger object around it.
        let indexed =
            own.as_ref().ok().and_then(|own| own.indexed.as_ref()).map(|(it, by)| (it, *by));
        let largest = indexed.into_iter().chain(placed).max_by_key(|(object, _)| object.size);
        largest.into_iter().for_each(|(object, stride)| nesting.add(access, object, stride));
    }

    let bytes = distinct(accesses.iter().map(|access| access.bytes.clone()));
    let mut fields: Vec<_> =
        objects.iter().flat_map(|object| object.fields(&bytes, line)).collect();
    let accessed: Vec<_> = names.iter().map(|names| together(names.as_ref().ok()?)).collect();
    for ((access, own), name) in accesses.iter().zip(&inferences).zip(&accessed) {
        let span =
            |it: &PlacedField| i64::from(it.offset)..i64::from(it.offset) + i64::from(it.size);
        let is_free = |bytes: &&Bytes| !fields.iter().any(|known| overlap(&span(known), bytes));
        let declared = own.as_ref().ok().filter(|own| together(&own.names) == *name);
        let places = [declared.and_then(|own| own.bytes.as_ref()), Some(&access.bytes)];
        let place = places.into_iter().flatten().find(is_free).filter(|_| access.exact);
        fields.extend(place.zip(name.clone()).and_then(|(place, name)| field(place, name, line)));
    }
    fields.sort_by_key(|field| field.offset);

    // A reference count and what it counts are one object.
    let mut named: Vec<_> = names.iter().flatten().flatten().collect();
    if !named.iter().all(|name| name.path.counts_references) {
        named.retain(|name| !name.path.counts_references);
    }
    // A lock that is named after its pointer, and the struct that it wraps, are one object too.
    let wrappers =
        inferred.iter().filter(|it| objects.iter().any(|object| object.ty == Some(it.ty)));
    let wrappers: Vec<_> =
        wrappers.flat_map(|it| &it.names).filter(|it| it.root_bytes.is_none()).collect();
    if !named.iter().all(|name| wrappers.contains(name)) {
        named.retain(|name| !wrappers.contains(name));
    }
    let roots = distinct(named.iter().map(|name| (&name.path.object, name.root_bytes)));
    // The access that was followed through the most callers has the most useful reason.
    let unnamed =
        names.iter().zip(accesses).filter_map(|(names, it)| Some((names.as_ref().err()?, it)));
    let unnamed = unnamed.max_by_key(|(_, it)| (it.origins.len(), it.operand.is_ok(), it.exact));
    DataName {
        objects: distinct(roots.iter().map(|(root, _)| (*root).clone())),
        object_bytes: if let [(_, Some(bytes))] = roots[..] { bytes.try_into().ok() } else { None },
        packing: accesses.iter().filter_map(packing).max_by_key(|it| (it.bytes, it.placement)),
        accessed,
        fields,
        nesting: nesting.finish().into(),
        unnamed: unnamed.map(|(why, _)| why.clone()),
        ..DataName::default()
    }
}

/// Returns the most specific names for an access. They come from the object around it, from its own
/// inference, or from other accesses to the same bytes.
fn best_names(
    access: &LineAccess,
    own: &Result<Inference, Reason>,
    objects: &[LineObject],
    inferred: &[&Inference],
) -> Result<Vec<RootedPath>, Reason> {
    let agrees = |object: &&LineObject| {
        own.as_ref().ok().is_none_or(|own| access.exact && contains(object, &access.bytes, own.ty))
    };
    let around = objects.iter().find(|object| object.overlaps(&access.bytes)).filter(agrees);
    let around = around.map(|object| object.names(&access.bytes)).filter(|it| !it.is_empty());
    let covers = |bytes: &Bytes| bytes.start <= access.bytes.start && access.bytes.end <= bytes.end;
    let others: Vec<_> =
        inferred.iter().filter(|it| it.bytes.as_ref().is_some_and(covers)).collect();
    let most = others.iter().map(|it| it.specificity).max();
    let others =
        distinct(others.iter().filter(|it| Some(it.specificity) == most).map(|it| &it.names));
    let others = if let [only] = others[..] { most.zip(Some(only.clone())) } else { None };
    let around = around.map(|names| (Specificity::of(&names), names));
    let choices =
        [others, own.as_ref().ok().map(|own| (own.specificity, own.names.clone())), around];
    let best = choices
        .into_iter()
        .flatten()
        .max_by_key(|(specificity, _)| *specificity)
        .map(|(_, names)| names);
    best.map_or_else(|| own.as_ref().map(|_| Vec::new()).map_err(Reason::clone), Ok)
}

/// Decides which of two fields an access used, where a branch chose between them. A choice is ruled
/// out if it puts the struct where another access says that it cannot be.
fn resolve_choices(accesses: &[LineAccess], inferences: &mut [Result<Inference, Reason>]) {
    let all: Vec<_> = accesses.iter().map(choices).collect();
    let places = |([one, other], via): &([Inference; 2], Option<PointerName>)| {
        Some(([one.object.clone()?, other.object.clone()?], *via))
    };
    let open: Vec<_> = all.iter().flatten().filter_map(places).collect();
    for (inference, choice) in inferences.iter_mut().zip(all) {
        let is_named = inference.as_ref().is_ok_and(|it| it.specificity == Specificity::Identifies);
        let Some((pair, via)) = choice.filter(|_| !is_named) else { continue };
        let is_possible = |own: &LineObject| {
            open.iter().filter(|([other, _], _)| other.ty == own.ty).all(|(others, its_via)| {
                // One global pointer leads to one struct.
                let may_be_two = via.is_none() || via != *its_via;
                others.iter().any(|other| {
                    other.start == own.start || may_be_two && !other.overlaps(&own.bytes())
                })
            })
        };
        let possible = pair.into_iter().filter(|it| it.object.as_ref().is_some_and(is_possible));
        if let Ok([only]) = <[_; 1]>::try_from(Vec::from_iter(possible)) {
            *inference = Ok(only);
        }
    }
}

fn contains(object: &LineObject, bytes: &Bytes, ty: Type) -> bool {
    let holds = |leaf: &Leaf| leaf.ty == ty || leaf.within.contains(&ty);
    object.ty == Some(ty) || object.leaves(bytes).iter().any(holds)
}

/// Returns the outermost objects in the line. Where two contradict each other, as when memory is
/// reused, neither counts.
fn layout<'a>(inferred: impl Iterator<Item = &'a LineObject>, line: LineSize) -> Vec<LineObject> {
    let mut all: Vec<&LineObject> = Vec::new();
    for object in inferred {
        match all.iter_mut().find(|known| (known.ty, known.start) == (object.ty, object.start)) {
            Some(known) if known.size < object.size => *known = object,
            Some(_) => {}
            None => all.push(object),
        }
    }
    let inside = |inner: &LineObject, outer: &LineObject| {
        let bytes = inner.bytes();
        outer.start <= bytes.start
            && bytes.end <= outer.bytes().end
            && inner.ty != outer.ty
            && inner.ty.is_some_and(|ty| {
                contains(outer, &(bytes.start.max(0)..bytes.end.min(whole(line).end)), ty)
            })
    };
    let outermost: Vec<&LineObject> =
        all.iter().copied().filter(|inner| !all.iter().any(|outer| inside(inner, outer))).collect();
    let undisputed = |object: &&&LineObject| {
        outermost.iter().filter(|other| other.overlaps(&object.bytes())).count() == 1
    };
    outermost.iter().filter(undisputed).map(|&object| object.clone()).collect()
}
