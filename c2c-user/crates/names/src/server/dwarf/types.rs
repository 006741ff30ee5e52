//! Types, with their typedefs and qualifiers taken off.

use std::hash::{BuildHasher, Hash, Hasher};

use c2c_model::Language;
use rustc_hash::FxBuildHasher;

use super::Die;
use super::index::Key;
use super::members::{Member, members};

const MAX_LAYERS: usize = 32;
/// C has no namespace to tell its library's structs by.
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

#[derive(Clone, Copy)]
pub struct Type {
    die: Die,
    /// The innermost typedef, which names a struct that has no name of its own.
    alias: Option<Die>,
    /// The outermost one, as a declaration has it.
    declared: Option<Die>,
    opaque: bool,
    /// How many of an array's dimensions are already indexed.
    indexed: usize,
    /// Stands for any number of these in a row, as a slice's pointer does.
    repeated: bool,
    /// Whether it was reached through a pointer that owns it.
    boxed: bool,
    /// Equal for one struct's copies in different units.
    identity: u64,
}

pub enum Shape {
    Scalar,
    Pointer(Option<Type>),
    Array { element: Type, count: Option<i64> },
    Record(&'static [Member]),
}

impl Die {
    /// The type of a variable or a member, or what a function returns.
    pub fn ty(self) -> Option<Type> {
        let mut die = self.origins().find_map(|die| die.reference(gimli::DW_AT_type))?;
        let (mut alias, mut declared, mut opaque) = (None, None, false);
        for _ in 0..MAX_LAYERS {
            die = match die.tag()? {
                gimli::DW_TAG_typedef => {
                    (alias, declared) = (Some(die), declared.or(Some(die)));
                    opaque |= die
                        .name()
                        .is_some_and(|name| OPAQUE.iter().any(|start| name.starts_with(start)));
                    die.reference(gimli::DW_AT_type)?
                }
                gimli::DW_TAG_const_type
                | gimli::DW_TAG_volatile_type
                | gimli::DW_TAG_restrict_type
                | gimli::DW_TAG_atomic_type => die.reference(gimli::DW_AT_type)?,
                _ => match die.reference(gimli::DW_AT_signature) {
                    Some(definition) => definition,
                    None => {
                        let qualified = die.unit.index().qualified.get(&die.offset);
                        let identity = qualified.map_or_else(
                            || FxBuildHasher.hash_one(die.identity()),
                            |name| FxBuildHasher.hash_one(name),
                        );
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
                    }
                },
            };
        }
        None
    }

    /// Of one dimension of an array.
    pub fn length(self) -> Option<i64> {
        let first = self.number(gimli::DW_AT_lower_bound);
        let first = first.unwrap_or(self.is_in(Language::Fortran).into());
        self.number(gimli::DW_AT_count)
            .or_else(|| self.number(gimli::DW_AT_upper_bound)?.checked_sub(first)?.checked_add(1))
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

    /// `None` for a type that is written as an expression, such as a pointer or an array in C.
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
        use gimli::{
            DW_TAG_class_type as CLASS, DW_TAG_structure_type as STRUCT, DW_TAG_union_type as UNION,
        };
        matches!(self.die.tag(), Some(CLASS | STRUCT | UNION))
    }

    pub fn is_union(self) -> bool {
        self.definition().tag() == Some(gimli::DW_TAG_union_type)
    }

    /// Whether it is a struct of the program's own.
    pub fn is_users(self) -> bool {
        // Rust's references to slices and to trait objects are structs outside any namespace.
        self.is_record()
            && !self.opaque
            && !self.die.is_library()
            && !["&", "*", "alloc::"].iter().any(|start| self.is_named(start))
    }

    /// The first type parameter of a template or a generic.
    pub fn parameter(self) -> Option<Self> {
        self.die
            .children()
            .into_iter()
            .find(|child| child.tag() == Some(gimli::DW_TAG_template_type_parameter))?
            .ty()
    }

    pub fn size(self) -> Option<i64> {
        let (mut ty, mut elements) = (self, 1_i64);
        for _ in 0..MAX_LAYERS {
            if let Some((element, count)) = ty.as_array() {
                (ty, elements) = (element, elements.checked_mul(count?)?);
            } else {
                let size = ty
                    .definition()
                    .number(gimli::DW_AT_byte_size)
                    .or(ty.is_pointer().then_some(8))?;
                return size.checked_mul(elements).filter(|&size| size >= 0);
            }
        }
        None
    }

    /// As the type would have it outside a packed struct. `depth` and `visits` bound the search.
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

    /// With its typedef's name, if it has one.
    pub fn spelled(self) -> String {
        let die = self.declared.unwrap_or(self.die);
        let (ty, suffix) = die.spelled(die.language().unwrap_or(Language::C));
        ty + &suffix
    }

    pub fn shape(self) -> Shape {
        match self.as_array() {
            Some((element, count)) => Shape::Array { element, count },
            None if self.is_pointer() => {
                let boxed = self.is_named("alloc::boxed::Box<");
                Shape::Pointer(self.die.ty().map(|target| Self { boxed, ..target }))
            }
            None if self.is_record() && !self.opaque => Shape::Record(self.members()),
            None => Shape::Scalar,
        }
    }

    fn is_pointer(self) -> bool {
        use gimli::{
            DW_TAG_pointer_type as POINTER, DW_TAG_reference_type as LVALUE,
            DW_TAG_rvalue_reference_type as RVALUE,
        };
        matches!(self.die.tag(), Some(POINTER | LVALUE | RVALUE))
    }

    fn as_array(self) -> Option<(Self, Option<i64>)> {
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
        let count = dimensions.get(self.indexed)?.length();
        // In C, a length of zero is an old way to leave it unstated.
        let count = count
            .filter(|&count| count > 0 || self.is_in(Language::Rust) || self.is_in(Language::Go));
        let inner = Self { indexed: self.indexed + 1, ..self };
        Some((if inner.indexed < dimensions.len() { inner } else { self.die.ty()? }, count))
    }

    /// C++ compilers describe a class in one unit only. In C, a struct of the same name elsewhere
    /// may be another.
    pub fn definition(self) -> Die {
        let die = self.die;
        let elsewhere =
            die.is_in(Language::Cpp) && die.flag(gimli::DW_AT_declaration) && !die.is_library();
        let name = die.unit.index().qualified.get(&die.offset).filter(|_| elsewhere);
        name.and_then(|&name| die.unit.dwarf.search(Key::Definition(name))).unwrap_or(die)
    }

    fn members(self) -> &'static [Member] {
        let die = self.definition();
        let known = die.unit.members.borrow().get(&die.offset).copied();
        known.unwrap_or_else(|| {
            let members = &*members(self, die).leak();
            die.unit.members.borrow_mut().insert(die.offset, members);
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
