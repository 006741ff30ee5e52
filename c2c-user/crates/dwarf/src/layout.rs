//! Finds the fields that lie at given bytes of a type, by the names that the user declared.

use std::ops::Range;

use crate::types::{Type, TypeMember, TypeShape};

pub const MAX_DEPTH: u32 = 48;
pub const MAX_VISITS: u32 = 20_000;
/// These members of libraries' structs are reference counts. Each has the name that users know.
const REFERENCE_COUNTS: [(&str, &str); 5] = [
    ("strong", "strong"),
    ("weak", "weak"),
    ("_M_use_count", "use_count"),
    ("_M_weak_count", "weak_count"),
    ("__shared_owners_", "use_count"),
];
/// These members point to a container's first element.
const FIRST_ELEMENTS: [&str; 4] = ["data_ptr", "_M_start", "__begin_", "array"];

/// A range of byte offsets, within a type or within a cache line.
pub type Bytes = Range<i64>;

/// An innermost field: one that has no parts which the user named. Its offsets count from the start
/// of the type that was searched.
#[derive(Clone)]
pub struct Leaf {
    pub bytes: Bytes,
    pub ty: Type,
    pub path: Vec<PathStep>,
    /// The structs that enclose the field, outermost first.
    pub within: Vec<Type>,
}

/// One step on the path from a type to a field in it.
#[derive(Clone, Copy, PartialEq)]
pub enum PathStep {
    /// A named member. `owner` is the most derived class that has it.
    Member {
        name: &'static str,
        owner: Type,
    },
    Element {
        index: i64,
        size: i64,
        count: Option<i64>,
    },
}

/// The user's name for a pointer, and the kind of place that holds it.
#[derive(Clone, Copy, PartialEq)]
pub enum PointerName {
    /// A parameter or a local variable, which may point anywhere.
    Local(&'static str),
    Global(&'static str),
    Member(&'static str),
    /// A closure's reference to a variable. The name is that of the variable that it points to.
    Captured(&'static str),
}

impl PointerName {
    fn member(name: &'static str, owner: Type) -> Self {
        let bare = name.trim_start_matches("_ref__").trim_start_matches("__");
        // rustc's closures have this name, and gcc's lambdas have none.
        let is_closure = owner.is_named("{closure_env") || owner.name().is_none() && bare != name;
        if is_closure { Self::Captured(bare) } else { Self::Member(bare) }
    }

    pub fn name(self) -> &'static str {
        let (Self::Local(name) | Self::Global(name) | Self::Member(name) | Self::Captured(name)) =
            self;
        name
    }
}

impl From<&PathStep> for c2c_model::FieldStep {
    fn from(step: &PathStep) -> Self {
        match *step {
            PathStep::Member { name, .. } => {
                // rustc calls a tuple's fields `__0`, `__1` and so on.
                let number = name.strip_prefix("__").filter(|digits| digits.parse::<u32>().is_ok());
                Self::Member(number.unwrap_or(name).into())
            }
            PathStep::Element { index, .. } => Self::Index(index.try_into().ok()),
        }
    }
}

impl Type {
    /// Returns the fields that overlap some bytes. An array of bytes counts as one field, unless
    /// exactly one byte is asked for.
    pub fn leaves(self, bytes: Bytes) -> Vec<Leaf> {
        let bytewise = bytes.end.checked_sub(bytes.start) == Some(1);
        let mut search = LeafSearch { bytewise, ..LeafSearch::default() };
        let leaves = search.visit(self, 0, bytes, Enclosing::default());
        if search.visits > MAX_VISITS { Vec::new() } else { leaves }
    }

    /// Returns whether a member is internal to a library's type, with nothing of the user's in it.
    pub fn hides(self, member: &TypeMember) -> bool {
        !(self.is_users()
            || member.ty.is_record()
            || self.is_named("array<")
            || member.ty.is_repeated()
            || self.parameter() == Some(member.ty))
    }

    /// Returns the type that the pointer at an offset points to, and the user's name for the member
    /// that holds the pointer.
    pub fn pointer_at(self, offset: i64) -> Option<(Type, Option<PointerName>)> {
        self.find_pointer(offset, &mut 256)
    }

    fn find_pointer(self, offset: i64, visits: &mut u32) -> Option<(Type, Option<PointerName>)> {
        *visits = visits.checked_sub(1).filter(|_| offset >= 0)?;
        match self.shape() {
            TypeShape::Scalar => None,
            TypeShape::Pointer(target) => Some((target.filter(|_| offset == 0)?, None)),
            TypeShape::Array { element, .. } => {
                element.find_pointer(offset.checked_rem(element.size()?)?, visits)
            }
            TypeShape::Record(members) => {
                let there = members.iter().filter(|member| member.contains(offset));
                let mut found = there.filter_map(|it| {
                    Some((it, it.ty.find_pointer(offset.checked_sub(it.start)?, visits)?))
                });
                let (member, (target, name)) = found.next()?;
                // A union's pointers may lead to different things.
                if found.next().is_some_and(|(_, (other, _))| other != target) {
                    return None;
                }
                Some(match member.name {
                    _ if self.is_users() => {
                        (target, name.or(member.name.map(|name| PointerName::member(name, self))))
                    }
                    // A vector keeps a pointer to bytes, and its element's type beside it.
                    _ if self.is_named("RawVec<") => (self.parameter()?.repeated(), name),
                    Some(first) if FIRST_ELEMENTS.contains(&first) => (target.repeated(), name),
                    _ => (target, name),
                })
            }
        }
    }
}

#[derive(Default)]
struct LeafSearch {
    depth: u32,
    bytewise: bool,
    path: Vec<PathStep>,
    within: Vec<Type>,
    visits: u32,
}

#[derive(Clone, Copy, Default)]
struct Enclosing {
    /// The user's struct, if the type being visited is a base class or an anonymous part of one.
    owner: Option<Type>,
    /// Whether an array here is internal to a library's type, so that its elements get no names.
    internal: bool,
}

impl LeafSearch {
    fn visit(&mut self, ty: Type, start: i64, wanted: Bytes, outer: Enclosing) -> Vec<Leaf> {
        let cost = if self.depth < MAX_DEPTH { 1 } else { MAX_VISITS };
        self.visits = self.visits.saturating_add(cost);
        if self.visits > MAX_VISITS || wanted.is_empty() {
            return Vec::new();
        }
        let bytes = start..ty.size().map_or(wanted.end, |size| start.saturating_add(size));
        self.depth += 1;
        let inner = match ty.shape() {
            TypeShape::Array { .. } if !outer.internal => self.elements(ty, start, &wanted),
            TypeShape::Record(members) if !members.is_empty() => {
                self.within.push(ty);
                let inner = self.members(ty, start, &wanted, outer.owner.unwrap_or(ty));
                self.within.pop();
                inner
            }
            // An empty base class shares its address with a real field.
            TypeShape::Record(_) if outer.owner.is_some() => Some(Vec::new()),
            _ => None,
        };
        self.depth -= 1;
        let is_wanted = overlap(&bytes, &wanted);
        let whole = || Leaf { bytes, ty, path: self.path.clone(), within: self.within.clone() };
        inner.unwrap_or_else(|| Vec::from_iter(is_wanted.then(whole)))
    }

    fn elements(&mut self, array: Type, start: i64, wanted: &Bytes) -> Option<Vec<Leaf>> {
        let (element, count) = array.as_array()?;
        let size = element.size().filter(|&size| size > 1 || (size == 1 && self.bytewise))?;
        let first = wanted.start.checked_sub(start)?.max(0) / size;
        let last = wanted.end.checked_sub(start)?.checked_sub(1)?.div_euclid(size);
        let mut leaves = Vec::new();
        for index in (first..=last).take_while(|&index| count.is_none_or(|count| index < count)) {
            let start = start.checked_add(index.checked_mul(size)?)?;
            let wanted = wanted.start.max(start)..wanted.end.min(start.saturating_add(size));
            self.path.push(PathStep::Element { index, size, count });
            leaves.extend(self.visit(element, start, wanted, Enclosing::default()));
            self.path.pop();
        }
        Some(leaves)
    }

    /// Visits a struct's members. Returns `None` for a library's struct that has nothing of the
    /// user's in the wanted bytes.
    fn members(&mut self, ty: Type, start: i64, wanted: &Bytes, owner: Type) -> Option<Vec<Leaf>> {
        let (is_users, steps, mut leaves) = (ty.is_users(), self.path.len(), Vec::new());
        for member in ty.members() {
            let from = start.saturating_add(member.start);
            let to = member.end.map_or(i64::MAX, |end| start.saturating_add(end));
            let part = wanted.start.max(from)..wanted.end.min(to);
            if part.is_empty() {
                continue;
            }
            let count = REFERENCE_COUNTS.iter().find(|it| member.name == Some(it.0) && steps == 0);
            let shown = if is_users { member.name } else { count.map(|&(_, familiar)| familiar) };
            self.path.extend(shown.map(|name| PathStep::Member { name, owner }));
            let owner = (is_users && shown.is_none()).then_some(owner);
            let outer = Enclosing { owner, internal: ty.hides(member) };
            let mut found = self.visit(member.ty, from, part, outer);
            self.path.truncate(steps);
            // A bit field is narrower than its type.
            found.iter_mut().for_each(|leaf| leaf.bytes.end = leaf.bytes.end.min(to));
            leaves.extend(found);
        }
        if is_users {
            return Some(leaves);
        }
        let (named, mut rest): (Vec<_>, _) =
            leaves.into_iter().partition(|it| it.path.len() > steps);
        rest.retain(|leaf| !named.iter().any(|other| overlap(&other.bytes, &leaf.bytes)));
        (!named.is_empty()).then(|| [rest, named].concat())
    }
}

pub fn overlap(one: &Bytes, other: &Bytes) -> bool {
    one.start < other.end && other.start < one.end
}
