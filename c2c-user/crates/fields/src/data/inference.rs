//! What one access shows of the memory that it uses, by its own function or by that one's callers.

use c2c_dwarf::{Bytes, PointerName, Type};
use c2c_model::{FieldPath, FieldStep, Packing, Placement, is_common_type};
use c2c_names_wire::Reason;

use super::access::LineAccess;
use super::object::{LineObject, Root, RootedPath};
use crate::flow::value::{AddressInfo, Pointer};

/// The libraries' types that are worth naming for what they hold.
const CONTAINERS: [&str; 6] = ["vector<", "Vec<", "VecDeque<", "deque<", "Mutex<", "RwLock<"];

pub struct Inference {
    pub ty: Type,
    pub names: Vec<RootedPath>,
    pub specificity: Specificity,
    /// The bytes that those names stand for. Unset if the access's place in its word is unknown.
    pub bytes: Option<Bytes>,
    /// Unset if the access has an unknown index, or is in no struct.
    pub object: Option<LineObject>,
    /// With an unknown index: the object as it would lie for one value of that, and its stride.
    pub indexed: Option<(LineObject, u64)>,
    /// The structs around the accessed field.
    within: Vec<Type>,
}

/// How much a name says, the least first.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub enum Specificity {
    /// Only which kind of lock or container it is.
    TypeOnly,
    /// Whose data it is.
    Identifies,
}

impl Specificity {
    pub fn of(names: &[RootedPath]) -> Self {
        let tells =
            |name: &RootedPath| name.root_bytes.is_none() || !is_common_type(&name.path.object);
        if names.iter().any(tells) { Self::Identifies } else { Self::TypeOnly }
    }
}

/// By the nearest function that knows a struct of the user's, or else by a pointer's name.
pub fn infer(access: &LineAccess) -> Result<Inference, Reason> {
    let (mut lock, mut internal): (Option<Inference>, _) = (None, None);
    for address in access.addresses() {
        let Some(outer) = outermost(address, access)? else { continue };
        if address.in_library {
            // It casts the user's field to a struct of its own.
            let specificity = Specificity::TypeOnly;
            internal = Some(Inference { specificity, object: None, indexed: None, ..outer });
        } else if lock.as_ref().is_some_and(|lock| !outer.within.contains(&lock.ty)) {
            break;
        } else if outer.specificity == Specificity::Identifies {
            return Ok(outer);
        } else {
            lock = Some(outer);
        }
    }

    (access.pointers().find_map(|pointer| by_pointer(pointer, access)).or(lock))
        .or_else(|| access.pointers().find_map(|pointer| by_container(pointer, access)))
        .or(internal)
        .ok_or_else(|| untyped(access))
}

/// By the largest type that any of its functions knows.
pub fn packing(access: &LineAccess) -> Option<Packing> {
    let packings = access.pointers().filter_map(|pointer| {
        // A bare lock or scalar is as likely to be a field of something larger.
        let is_whole = |ty: &Type| ty.is_users() || is_container(*ty) || pointer.is_indexed();
        let bytes = Some(pointer.reduced()?.0).filter(is_whole)?.size()?.unsigned_abs();
        let is_element = pointer.is_indexed() && pointer.at.stride.is_multiple_of(bytes);
        let boxed = pointer.ty.is_boxed().then_some(Placement::Allocations);
        Some(Packing { bytes, placement: is_element.then_some(Placement::Elements).or(boxed) })
    });
    packings.max_by_key(|packing| (packing.bytes, packing.placement))
}

/// Where a branch chose between two fields of a struct: the sighting if it was each, and the global
/// pointer to the struct, if there is one.
pub fn choices(access: &LineAccess) -> Option<([Inference; 2], Option<PointerName>)> {
    access.pointers().find_map(|pointer| {
        let [one, other] =
            pointer.choices()?.map(|it| by_type(&it, access).filter(|it| it.object.is_some()));
        Some(([one?, other?], pointer.via.filter(|via| matches!(via, PointerName::Global(_)))))
    })
}

fn is_container(ty: Type) -> bool {
    CONTAINERS.iter().any(|start| ty.is_named(start))
}

/// The outermost of the structs that an address is known to lie in.
fn outermost(address: &AddressInfo, access: &LineAccess) -> Result<Option<Inference>, Reason> {
    let mut inferences: Vec<_> =
        address.objects.iter().filter_map(|it| by_type(it, access)).collect();
    inferences.sort_by_key(|it| (it.ty.size(), it.within.len(), it.object.is_some()));
    let Some(outermost) = inferences.pop() else { return Ok(None) };
    let last_step = |it: &Inference| it.names.first()?.path.members().next_back().cloned();
    let agrees = |inner: &Inference| {
        let is_same_field = last_step(inner).is_none_or(|it| Some(it) == last_step(&outermost));
        outermost.within.contains(&inner.ty) && (is_same_field || outermost.names.len() > 1)
    };
    match inferences.iter().all(agrees) {
        true => Ok(Some(outermost)),
        false => Err("the code casts this memory between unrelated types, so none is shown".into()),
    }
}

fn by_type(pointer: &Pointer, access: &LineAccess) -> Option<Inference> {
    let (ty, offset) = pointer.reduced()?;
    let mut inference = at(ty, offset, Root::Allocation, access)?;
    let whole_structs =
        offset < ty.size()? && pointer.at.stride.is_multiple_of(ty.size()?.unsigned_abs());
    if pointer.at.stride > 0 && !whole_structs {
        inference.names.iter_mut().for_each(|name| name.path.forget_indexes());
        inference.indexed = inference.object.take().map(|it| (it, pointer.at.stride));
    }
    Some(inference)
}

/// An element of an array has no field, and neither has a captured variable, but the pointer to it
/// has a name.
fn by_pointer(pointer: &Pointer, access: &LineAccess) -> Option<Inference> {
    // What follows a struct of the user's is as often a payload as another such struct.
    let is_lock = |ty: Type| {
        ty.is_record() && (!ty.is_users() || ty.name().is_some_and(|it| is_common_type(&it)))
    };
    let is_array = is_lock(pointer.ty.single())
        && pointer.at.stride > 0
        && pointer.at.stride.is_multiple_of(pointer.ty.single().size()?.unsigned_abs());
    let ty = if is_array { pointer.ty.repeated() } else { pointer.ty };
    let ((ty, offset), via) = (Pointer { ty, ..*pointer }.reduced()?, pointer.via?);
    let size = ty.size().filter(|size| *size >= access.size.into())?;
    let index = match (via, offset / size) {
        _ if pointer.is_indexed() => Some(FieldStep::Index(None)),
        (PointerName::Captured(_), 0) => None,
        // A pointer to a scalar is often one to a field of something else.
        (PointerName::Global(_) | PointerName::Member(_), 0) if is_lock(ty) => None,
        (PointerName::Global(_) | PointerName::Member(_), index @ 1..) if is_lock(ty) => {
            Some(FieldStep::Index(index.try_into().ok()))
        }
        _ => return None,
    };
    named_whole(ty, offset % size, FieldPath::new(via.name(), index), access)
}

fn by_container(pointer: &Pointer, access: &LineAccess) -> Option<Inference> {
    let (ty, offset) = pointer.reduced()?;
    is_container(ty).then_some(())?;
    // Its further parameters, such as an allocator, would only bury the first.
    let element = ty.parameter()?.name().unwrap_or("..".into());
    let path = FieldPath::new(format!("{}<{element}>", ty.name()?.split('<').next()?), []);
    Some(Inference { specificity: Specificity::TypeOnly, ..named_whole(ty, offset, path, access)? })
}

fn named_whole(ty: Type, offset: i64, path: FieldPath, access: &LineAccess) -> Option<Inference> {
    (offset < ty.size()?).then_some(())?;
    let mut inference = at(ty, offset, Root::Path(path), access)?;
    // What a container holds goes by its own type.
    inference.object.take_if(|_| !is_container(ty));
    inference.object.iter_mut().for_each(|object| object.root = Root::Allocation);
    Some(inference)
}

/// If the access is at an offset in an object of this type.
fn at(ty: Type, offset: i64, root: Root, access: &LineAccess) -> Option<Inference> {
    let bytes = access.bytes.start..access.bytes.start + i64::from(access.size);
    // An array of unstated length reaches past its struct's size.
    let size = ty.size()?.max(offset.checked_add(access.size.into())?);
    let start = bytes.start.checked_sub(offset)?;
    let object = LineObject { start, size, ty: Some(ty), root, declared: None };
    let (leaves, names) = (object.leaves(&bytes), object.names(&bytes));
    let narrowest = leaves.iter().map(|it| object.in_line(it)).min_by_key(|it| it.end - it.start);
    (!names.is_empty()).then(|| Inference {
        ty,
        specificity: Specificity::of(&names),
        names,
        bytes: narrowest.filter(|_| access.exact),
        within: leaves.into_iter().flat_map(|leaf| leaf.within).chain([ty]).collect(),
        object: access.exact.then_some(object),
        indexed: None,
    })
}

/// The outermost function that was asked has the most to say.
fn untyped(access: &LineAccess) -> Reason {
    let last = match access.origins.last().unwrap_or(&access.operand) {
        Ok(address) => address,
        Err(why) => return why.clone(),
    };
    let known = last.objects.iter().filter(|pointer| pointer.reduced().is_some());
    let only = known.filter_map(|pointer| pointer.ty.name()).next();
    let only =
        only.map_or("has no type for it".into(), |name| format!("knows it only as `{name}`"));
    match last.argument {
        Some(_) => format!("the function that was given this memory {only}, and no caller that knows more was found; a call through a pointer hides one"),
        None => format!("the function that works out this address {only}; a build with all debug information (-g, or `debug = true`) and less optimisation (-Og) may show the field"),
    }
    .into()
}
