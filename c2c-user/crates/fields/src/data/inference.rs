//! Infers the type and the field behind one access, from its own function or from that one's
//! callers.

use c2c_dwarf::{Bytes, PointerName, Type};
use c2c_model::{FieldPath, FieldStep, Packing, Placement, is_common_type};
use c2c_names_wire::Reason;

use super::access::LineAccess;
use super::object::{LineObject, Root, RootedPath};
use crate::flow::value::{AddressInfo, Pointer};

/// These library types are worth naming, together with the type that they hold.
const CONTAINERS: [&str; 6] = ["vector<", "Vec<", "VecDeque<", "deque<", "Mutex<", "RwLock<"];

/// What one access shows of the memory that it uses: a type, and the names of the accessed fields.
pub struct Inference {
    pub ty: Type,
    pub names: Vec<RootedPath>,
    pub specificity: Specificity,
    /// The bytes that the names stand for. This is `None` if the access's place in its word is
    /// unknown.
    pub bytes: Option<Bytes>,
    /// The object as it lies in the line. This is `None` if the access has an unknown index, or is
    /// in no struct.
    pub object: Option<LineObject>,
    /// If the access has an unknown index, this has the object as it would lie for one value of
    /// that index, and the index's stride.
    pub indexed: Option<(LineObject, u64)>,
    /// The structs around the accessed field.
    within: Vec<Type>,
}

/// How much a name tells the user, from the least to the most.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub enum Specificity {
    /// It says only which type of lock or container this is.
    TypeOnly,
    /// It says which of the user's data this is.
    Identifies,
}

impl Specificity {
    pub fn of(names: &[RootedPath]) -> Self {
        let tells =
            |name: &RootedPath| name.root_bytes.is_none() || !is_common_type(&name.path.object);
        if names.iter().any(tells) { Self::Identifies } else { Self::TypeOnly }
    }
}

/// Infers the field from the nearest function that knows one of the user's structs, or else from
/// the name of a pointer.
pub fn infer(access: &LineAccess) -> Result<Inference, Reason> {
    let (mut lock, mut internal): (Option<Inference>, _) = (None, None);
    for address in access.addresses() {
        let Some(outer) = outermost(address, access)? else { continue };
        if address.in_library {
            // A library casts the user's field to a struct of its own.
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

/// Returns the size of the accessed object and how such objects are allocated, going by the largest
/// type that any of the access's functions knows.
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

/// Returns an inference for each of two fields that a branch chose between, and the global pointer
/// to their struct if there is one.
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

/// Returns the outermost of the structs that an address is known to lie in. It is an error if they
/// contradict each other.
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

/// Names memory after the pointer to it. That serves for an array's element or a captured variable,
/// neither of which is a field.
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
    // What a container holds is named after its own type.
    inference.object.take_if(|_| !is_container(ty));
    inference.object.iter_mut().for_each(|object| object.root = Root::Allocation);
    Some(inference)
}

/// Infers the field, given that the access is at an offset in an object of this type.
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

/// Explains why an access has no type, going by the outermost function that was analysed.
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
