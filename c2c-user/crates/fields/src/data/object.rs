//! Names the fields of an object whose place in a line is known.

use c2c_dwarf::{Bytes, Die, Leaf, PathStep, Type, overlap};
use c2c_model::{FieldName, FieldPath, Language, LineSize, PlacedField};

/// A variable or an allocation that overlaps a cache line. `start` counts from the line's first
/// byte, and is negative if the object begins before that.
#[derive(Clone)]
pub struct LineObject {
    pub start: i64,
    pub size: i64,
    pub ty: Option<Type>,
    pub root: Root,
    /// The entry of the global variable that it is, if the debug information has one.
    pub declared: Option<Die>,
}

/// What the names of an object's fields begin with.
#[derive(Clone, PartialEq)]
pub enum Root {
    /// They begin with the struct's name, as in `Config.limit`. For an array or a scalar, they
    /// begin with this name of the variable.
    Variable(String),
    /// They begin with this name of the variable, because the line holds another of the same type.
    OneOfSeveral(String),
    /// They begin with the outermost struct that the user declared.
    Allocation,
    /// They begin with this path, which names the whole object although it is no variable.
    Path(FieldPath),
}

/// The path to a field, with the size of the object that the path starts from.
#[derive(Clone, PartialEq)]
pub struct RootedPath {
    pub path: FieldPath,
    /// This is `None` if the path starts from a pointer.
    pub root_bytes: Option<i64>,
}

impl From<FieldPath> for RootedPath {
    fn from(path: FieldPath) -> Self {
        Self { path, root_bytes: None }
    }
}

impl LineObject {
    pub fn bytes(&self) -> Bytes {
        self.start..self.start.saturating_add(self.size)
    }

    pub fn overlaps(&self, bytes: &Bytes) -> bool {
        overlap(&self.bytes(), bytes)
    }

    /// Returns the fields in some bytes of the line. Their offsets count from the object's start.
    pub fn leaves(&self, bytes: &Bytes) -> Vec<Leaf> {
        let own = bytes.start.saturating_sub(self.start).max(0)
            ..bytes.end.saturating_sub(self.start).min(self.size);
        self.ty.map(|ty| ty.leaves(own)).unwrap_or_default()
    }

    /// Names the fields in some bytes of the line. If any members of a union fit those bytes
    /// exactly, only they are named.
    pub fn names(&self, bytes: &Bytes) -> Vec<RootedPath> {
        let mut leaves = self.leaves(bytes);
        let fits = |leaf: &Leaf| self.in_line(leaf) == *bytes;
        if leaves.iter().any(fits) {
            leaves.retain(fits);
        }
        leaves.iter().filter_map(|leaf| self.name(leaf)).collect()
    }

    pub fn name(&self, leaf: &Leaf) -> Option<RootedPath> {
        let member = leaf.path.iter().enumerate().find_map(|(at, step)| match step {
            PathStep::Member { owner, .. } => Some((at, *owner)),
            PathStep::Element { .. } => None,
        });
        let struct_name = member.and_then(|(_, owner)| owner.name());
        let (mut steps, size) = (Vec::new(), Some(self.size));
        let (root, skipped, root_bytes) = match (&self.root, member, struct_name) {
            (Root::Path(path), ..) => {
                steps.clone_from(&path.steps);
                (path.object.to_string(), 0, None)
            }
            (Root::Variable(_), Some((0, _)), Some(name)) => (name, 0, size),
            (Root::Variable(name) | Root::OneOfSeveral(name), ..) => (name.clone(), 0, size),
            (Root::Allocation, Some((at, owner)), name) => {
                (name.unwrap_or_else(|| "(anonymous)".into()), at, owner.size())
            }
            // Any other library's type may be a field of a struct that we cannot see.
            (Root::Allocation, None, _) => {
                (self.ty.filter(|ty| ty.is_users() || ty.is_named("ArcInner<"))?.name()?, 0, size)
            }
        };
        let block = ref_count_name(&root);
        steps.extend(leaf.path.iter().skip(skipped).map(c2c_model::FieldStep::from));
        let mut path = FieldPath {
            counts_references: block.is_some(),
            object: block.unwrap_or(root).into(),
            steps,
            declared_type: leaf.ty.declared_name().map(Into::into),
            bytes: leaf.bytes.end.checked_sub(leaf.bytes.start).and_then(|it| it.try_into().ok()),
        };
        // Fortran counts from 1, and lists its subscripts the other way round.
        if leaf.ty.is_in(Language::Fortran) {
            path.forget_indexes();
        }
        Some(RootedPath { path, root_bytes })
    }

    /// Returns the path of a variable in which no field is known, or of some bytes of it.
    pub fn unstructured(&self, name: &str, offset: Option<c2c_model::FieldStep>) -> FieldPath {
        let bytes = self.size.try_into().ok().filter(|_| offset.is_none());
        FieldPath { bytes, ..FieldPath::new(name, offset) }
    }

    /// Returns the object's fields within the line. A byte of an array gets a field of its own only
    /// if it is accessed alone.
    pub fn fields(&self, accessed: &[Bytes], line: LineSize) -> Vec<PlacedField> {
        let mut leaves = self.leaves(&whole(line));
        let single = accessed.iter().filter(|bytes| bytes.end - bytes.start == 1);
        let single: Vec<_> = single.flat_map(|byte| self.leaves(byte)).collect();
        for Leaf { path, .. } in &single {
            leaves.retain(|leaf| path.len() <= leaf.path.len() || !path.starts_with(&leaf.path));
        }
        let placed = |leaf| Some((self.in_line(leaf), self.name(leaf)?));
        let mut named: Vec<_> = leaves.iter().chain(&single).filter_map(placed).collect();
        named.sort_by_key(|(bytes, _)| bytes.start);
        // Bit fields and a union's members share their bytes.
        let mut groups: Vec<(Bytes, Vec<RootedPath>)> = Vec::new();
        for (bytes, name) in named {
            match groups.last_mut() {
                Some((all, names)) if bytes.start < all.end => {
                    all.end = all.end.max(bytes.end);
                    names.push(name);
                }
                _ => groups.push((bytes, vec![name])),
            }
        }
        groups.iter().filter_map(|(bytes, names)| field(bytes, together(names)?, line)).collect()
    }

    pub fn in_line(&self, leaf: &Leaf) -> Bytes {
        self.start.saturating_add(leaf.bytes.start)..self.start.saturating_add(leaf.bytes.end)
    }
}

/// Returns the name of the smart pointer, if this is the type of a block of reference counts.
pub fn ref_count_name(type_name: &str) -> Option<String> {
    let counts = ["_Sp_counted_base<", "__shared_count", "__shared_weak_count"];
    if counts.iter().any(|start| type_name.starts_with(start)) {
        return Some("shared_ptr".into());
    }
    type_name.strip_prefix("ArcInner<").map(|rest| format!("Arc<{rest}"))
}

pub fn whole(line: LineSize) -> Bytes {
    0..line.bytes().cast_signed()
}

/// Builds a field from those of its bytes that are in the line.
pub fn field(bytes: &Bytes, name: FieldName, line: LineSize) -> Option<PlacedField> {
    let (start, end) = (bytes.start.max(0), bytes.end.min(whole(line).end));
    let size = end.checked_sub(start).filter(|&size| size > 0)?.try_into().ok()?;
    Some(PlacedField { offset: start.try_into().ok()?, size, name })
}

pub fn together(names: &[RootedPath]) -> Option<FieldName> {
    FieldName::of(names.iter().map(|name| name.path.clone()))
}

/// Removes duplicates, and keeps the order of first appearance.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}
