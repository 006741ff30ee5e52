//! Describes types and their members, looking through typedefs and qualifiers.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash, Hasher};

use c2c_model::Language;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::index::IndexKey;
use crate::spelling::{MAX_SPELLED_LAYERS, spell};
use crate::units::Die;

const MAX_LAYERS: usize = 32;
const QUALIFIERS: [gimli::DwTag; 4] = [
    gimli::DW_TAG_const_type,
    gimli::DW_TAG_volatile_type,
    gimli::DW_TAG_restrict_type,
    gimli::DW_TAG_atomic_type,
];
/// C has no namespaces, so its library's structs are recognised by how their typedefs begin.
const OPAQUE: [&str; 9] = [
    "pthread_",
    "sem_t",
    "mtx_t",
    "cnd_t",
    "atomic_",
    "atomic64_t",
    "spinlock_t",
    "raw_spinlock_t",
    "refcount_t",
];

thread_local! {
    /// The members of each struct that has been read. Units are never freed, so no key is reused.
    static MEMBERS: RefCell<FxHashMap<(usize, usize), &'static [TypeMember]>> = RefCell::default();
}

/// A type in the target program, without its typedefs and qualifiers. Two values are equal if they
/// are the same type, even in different units.
#[derive(Clone, Copy)]
pub struct Type {
    die: Die,
    /// The innermost typedef, which names a struct that has no name of its own.
    alias: Option<Die>,
    /// The outermost typedef, which is the name that the declaration uses.
    declared: Option<Die>,
    opaque: bool,
    /// How many of an array's dimensions are already indexed.
    indexed: usize,
    /// Whether this stands for any number of such values in a row, as behind a slice's pointer.
    repeated: bool,
    /// Whether it was reached through a pointer that owns it.
    boxed: bool,
    /// A hash that is equal for the copies of one struct in different units.
    identity: u64,
}

/// The kind of a type, with the types that it is made of. A record is a struct, class or union.
pub enum TypeShape {
    Scalar,
    Pointer(Option<Type>),
    Array { element: Type, count: Option<i64> },
    Record(&'static [TypeMember]),
}

impl Die {
    /// Returns the type of a variable or a member, or the result type of a function.
    pub fn ty(self) -> Option<Type> {
        let mut die = self.origins().find_map(|die| die.reference(gimli::DW_AT_type))?;
        let (mut alias, mut declared, mut opaque) = (None, None, false);
        for _ in 0..MAX_LAYERS {
            let tag = die.tag()?;
            if tag == gimli::DW_TAG_typedef {
                (alias, declared) = (Some(die), declared.or(Some(die)));
                opaque |= die.name().is_some_and(|it| OPAQUE.iter().any(|of| it.starts_with(of)));
            }
            die = if tag == gimli::DW_TAG_typedef || QUALIFIERS.contains(&tag) {
                die.reference(gimli::DW_AT_type)?
            } else if let Some(definition) = die.reference(gimli::DW_AT_signature) {
                definition
            } else {
                let identity = match die.unit.index().qualified.get(&die.offset) {
                    Some(name) => FxBuildHasher.hash_one(name),
                    None => FxBuildHasher.hash_one(die.identity()),
                };
                return Some(Type {
                    die,
                    alias,
                    declared,
                    opaque,
                    indexed: 0,
                    repeated: false,
                    boxed: false,
                    identity,
                });
            };
        }
        None
    }
}

impl Type {
    pub fn repeated(self) -> Self {
        Self { repeated: true, ..self }
    }

    pub fn is_repeated(self) -> bool {
        self.repeated
    }

    pub fn is_boxed(self) -> bool {
        self.boxed
    }

    pub fn single(self) -> Self {
        Self { repeated: false, ..self }
    }

    pub fn name(self) -> Option<String> {
        self.die.short_name().or_else(|| self.alias?.short_name())
    }

    /// Returns the type's name as it was declared. Returns `None` for a type that is written as an
    /// expression, such as a pointer or an array in C.
    pub fn declared_name(self) -> Option<String> {
        let whole = self.indexed == 0 && !self.repeated;
        self.declared.unwrap_or(self.die).short_name().filter(|_| whole)
    }

    pub fn is_named(self, start: &str) -> bool {
        self.die.name().is_some_and(|name| name.starts_with(start))
    }

    pub fn is_in(self, language: Language) -> bool {
        self.die.is_in(language)
    }

    pub fn is_record(self) -> bool {
        use gimli::{DW_TAG_class_type, DW_TAG_structure_type, DW_TAG_union_type};
        self.die.is_any(&[DW_TAG_class_type, DW_TAG_structure_type, DW_TAG_union_type])
    }

    pub fn is_union(self) -> bool {
        self.definition().tag() == Some(gimli::DW_TAG_union_type)
    }

    /// Returns whether this is a struct that the user declared, rather than a library's.
    pub fn is_users(self) -> bool {
        // Rust's references to slices and to trait objects are structs outside any namespace.
        self.is_record()
            && !self.opaque
            && !self.die.is_library()
            && !["&", "*", "alloc::"].iter().any(|start| self.is_named(start))
    }

    /// Returns the first type parameter of a template or a generic.
    pub fn parameter(self) -> Option<Self> {
        let mut children = self.die.children().into_iter();
        children.find(|child| child.tag() == Some(gimli::DW_TAG_template_type_parameter))?.ty()
    }

    pub fn size(self) -> Option<i64> {
        let (mut ty, mut elements) = (self, 1_i64);
        for _ in 0..MAX_LAYERS {
            if let Some((element, count)) = ty.as_array() {
                (ty, elements) = (element, elements.checked_mul(count?)?);
            } else {
                let stated = ty.definition().number(gimli::DW_AT_byte_size);
                let size = stated.or(ty.is_pointer().then_some(8))?;
                return size.checked_mul(elements).filter(|&size| size >= 0);
            }
        }
        None
    }

    /// Returns the alignment that the type has outside a packed struct. `depth` and `visits` bound
    /// the search.
    pub fn alignment(self, depth: u32, visits: &mut u32) -> i64 {
        *visits = visits.saturating_sub(1);
        let depth = depth.saturating_sub(1);
        let dies = [self.declared, self.alias, Some(self.definition())];
        let stated = dies.into_iter().flatten().find_map(|die| die.number(gimli::DW_AT_alignment));
        let natural = || match self.as_array() {
            _ if *visits == 0 || depth == 0 => None,
            Some((element, _)) if !self.die.flag(gimli::DW_AT_GNU_vector) => {
                Some(element.alignment(depth, visits))
            }
            _ if self.is_record() => {
                self.members().iter().map(|it| it.alignment(depth, visits)).max()
            }
            _ => self.size(),
        };
        let alignment = stated.or_else(natural).unwrap_or(1).max(1);
        1 << alignment.trailing_zeros()
    }

    /// Spells the type as source code would, by its typedef's name if it has one.
    pub fn spelled(self) -> String {
        let die = self.declared.unwrap_or(self.die);
        let (ty, suffix) =
            spell(Some(die), die.language().unwrap_or(Language::C), MAX_SPELLED_LAYERS);
        ty + &suffix
    }

    pub fn shape(self) -> TypeShape {
        match self.as_array() {
            Some((element, count)) => TypeShape::Array { element, count },
            None if self.is_pointer() => {
                let boxed = self.is_named("alloc::boxed::Box<");
                TypeShape::Pointer(self.die.ty().map(|target| Self { boxed, ..target }))
            }
            None if self.is_record() && !self.opaque => TypeShape::Record(self.members()),
            None => TypeShape::Scalar,
        }
    }

    fn is_pointer(self) -> bool {
        use gimli::{DW_TAG_pointer_type, DW_TAG_reference_type, DW_TAG_rvalue_reference_type};
        self.die.is_any(&[DW_TAG_pointer_type, DW_TAG_reference_type, DW_TAG_rvalue_reference_type])
    }

    pub(crate) fn as_array(self) -> Option<(Self, Option<i64>)> {
        if self.repeated {
            return Some((self.single(), None));
        }
        // Where Fortran allocates an array, the variable is only a descriptor of it.
        let is_described = self.die.attribute(gimli::DW_AT_data_location).is_some();
        if self.die.tag()? != gimli::DW_TAG_array_type || is_described {
            return None;
        }
        let mut dimensions = self.die.children();
        if self.is_in(Language::Fortran) {
            dimensions.reverse();
        }

        // In C, a length of zero is an old way to leave it unstated.
        let may_be_empty = self.is_in(Language::Rust) || self.is_in(Language::Go);
        let count = dimensions.get(self.indexed)?.length().filter(|&it| it > 0 || may_be_empty);
        let inner = Self { indexed: self.indexed + 1, ..self };
        Some((if inner.indexed < dimensions.len() { inner } else { self.die.ty()? }, count))
    }

    /// Returns the entry that defines the type. A C++ compiler describes a class in only one unit,
    /// so the others are searched. That is not done for C, where two structs may share a name.
    pub fn definition(self) -> Die {
        let die = self.die;
        let elsewhere =
            die.is_in(Language::Cpp) && die.flag(gimli::DW_AT_declaration) && !die.is_library();
        let name = die.unit.index().qualified.get(&die.offset).filter(|_| elsewhere);
        name.and_then(|&name| die.unit.dwarf.search(IndexKey::Definition(name))).unwrap_or(die)
    }

    pub(crate) fn members(self) -> &'static [TypeMember] {
        let die = self.definition();
        let known = MEMBERS.with_borrow(|all| all.get(&die.identity()).copied());
        known.unwrap_or_else(|| {
            let members = &*members(self, die).leak();
            MEMBERS.with_borrow_mut(|all| all.insert(die.identity(), members));
            members
        })
    }

    fn key(&self) -> (u64, usize, bool) {
        (self.identity, self.indexed, self.repeated)
    }
}

impl PartialEq for Type {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Type {}

impl Hash for Type {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

/// A member or a base class of a struct, class or union, and the bytes that it occupies.
pub struct TypeMember {
    /// This is `None` for a base class, an enum's variant, and an anonymous struct or union.
    pub name: Option<&'static str>,
    pub start: i64,
    /// This is `None` for an array of unstated length at the end of a struct.
    pub end: Option<i64>,
    pub ty: Type,
    pub die: Die,
}

fn members(record: Type, definition: Die) -> Vec<TypeMember> {
    let mut members = Vec::new();
    for child in definition.children() {
        match child.tag() {
            Some(gimli::DW_TAG_member | gimli::DW_TAG_inheritance) => members.extend(member(child)),
            // Which variant a user's enum holds is unknown. In a library's, such as `Option`, only
            // one variant matters.
            Some(gimli::DW_TAG_variant_part) if !record.is_users() => {
                let variants =
                    child.children().into_iter().flat_map(Die::children).filter_map(member);
                members.extend(variants.map(|variant| TypeMember { name: None, ..variant }));
            }
            _ => {}
        }
    }
    let starts: Vec<i64> = members.iter().map(|member| member.start).collect();
    for (at, member) in members.iter_mut().enumerate() {
        let is_array = member.ty.is_repeated()
            || (!member.ty.is_record() && matches!(member.ty.shape(), TypeShape::Array { .. }));
        // rustc describes the slice in an `Arc<[T]>` as one `T`.
        if member.name == Some("data") && record.is_named("ArcInner<[") && !is_array {
            (member.ty, member.end) = (member.ty.repeated(), None);
        } else if member.end.is_none() {
            let record_end = || (!is_array).then(|| record.size().unwrap_or(0));
            member.end = starts.get(at + 1).copied().or_else(record_end);
        }
    }
    members
}

fn member(die: Die) -> Option<TypeMember> {
    let location = gimli::DW_AT_data_member_location;
    // A static member is not in the object, and a virtual base has no fixed place.
    (!die.flag(gimli::DW_AT_declaration)).then_some(())?;
    let start = if die.attribute(location).is_some() { die.number(location)? } else { 0 };
    let (ty, name) = (die.ty()?, die.name().filter(|_| die.tag() == Some(gimli::DW_TAG_member)));
    let Some(bits) = die.number(gimli::DW_AT_bit_size) else {
        let end = ty.size().and_then(|size| start.checked_add(size));
        return Some(TypeMember { name, start, end, ty, die });
    };
    let first = die.number(gimli::DW_AT_data_bit_offset).or_else(|| {
        // The older form counts down from the top of the field's storage unit.
        let unit_bytes = die.number(gimli::DW_AT_byte_size).or_else(|| ty.size())?;
        let top = start.checked_add(unit_bytes)?.checked_mul(8)?;
        top.checked_sub(die.number(gimli::DW_AT_bit_offset)?)?.checked_sub(bits)
    })?;
    let end = Some(first.checked_add(bits)?.checked_add(7)? / 8);
    Some(TypeMember { name, start: first / 8, end, ty, die })
}

impl TypeMember {
    pub fn contains(&self, offset: i64) -> bool {
        self.start <= offset && self.end.is_none_or(|end| offset < end)
    }

    pub fn alignment(&self, depth: u32, visits: &mut u32) -> i64 {
        self.die.number(gimli::DW_AT_alignment).unwrap_or_else(|| self.ty.alignment(depth, visits))
    }
}
