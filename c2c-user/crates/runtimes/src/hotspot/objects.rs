//! Finds the object that an access was in, from the memory that was copied at that moment.

use std::iter::successors;
use std::ops::Range;

use c2c_model::{
    Address, FieldName, FieldPath, FieldStep, LineSize, MemoryCopy, ObjectCopy, PlacedField,
};
use c2c_names_wire::HeapObject;

use super::classes::{ClassShape, JavaClass, JavaField, type_name};
use super::reader::JvmReader;

/// With compact headers, the mark word has the class from this bit on.
const CLASS_SHIFT: u32 = 42;
/// Without them, the mark word is a hash or a pointer, and has no bit set from this one on.
const MARK_BITS: u32 = 56;
const MIRROR: &str = "java/lang/Class";

/// A field, an element or a header word of an object, with its offsets in that object.
struct ObjectPart {
    bytes: Range<u64>,
    step: FieldStep,
    /// Its type as it was declared. The words of a header have none.
    ty: Option<String>,
}

struct JavaObject {
    name: String,
    start: Address,
    bytes: Option<u64>,
    /// For an array, only the elements near the access are listed.
    parts: Vec<ObjectPart>,
}

impl JvmReader<'_> {
    /// Returns the object that was accessed, and then its neighbours in the line. Data can look
    /// like a header, so the access has to fit a field of exactly one object, and a neighbour has
    /// to adjoin that.
    pub(super) fn objects_in(&self, copy: &ObjectCopy, line: LineSize) -> Option<Vec<HeapObject>> {
        let words = (0..copy.near.bytes.len() as u64).step_by(8);
        let near = words.map(|at| (&copy.near, copy.near.start.plus(at)));
        let starts = near.chain(copy.far.iter().map(|piece| (piece, piece.start)));
        let found = starts.filter_map(|(piece, at)| self.object_at(piece, at, copy.address, line));
        let mut all: Vec<_> = found.collect();
        all.sort_by_key(|object| object.start);
        all.dedup_by_key(|object| object.start);
        let [own] = Vec::from_iter(all.iter().filter(|it| it.fits(copy)))[..] else { return None };
        let after = |one: &&JavaObject| all.iter().find(|next| one.end() == Some(next.start));
        let before =
            |one: &&JavaObject| all.iter().rfind(|earlier| earlier.end() == Some(one.start));
        let neighbours = successors(after(&own), after).chain(successors(before(&own), before));
        let objects = [own].into_iter().chain(neighbours).map(|it| it.within(copy.address, line));
        Some(objects.filter(|object| !object.fields.is_empty()).collect())
    }

    /// Returns the class that the first two words of an object's header refer to.
    pub(super) fn class_of(&self, mark: u64, second: u64) -> Option<JavaClass> {
        let narrow = match self.class_bytes() {
            0 => mark >> CLASS_SHIFT,
            _ if mark >> MARK_BITS != 0 => return None,
            4 => second & u64::from(u32::MAX),
            _ => return self.class(Some(second).filter(|it| *it >> 56 == 0)?),
        };
        let place = |part| {
            let owners = [
                "CompressedKlassPointers::",
                "CompressedKlassPointers::_narrow_klass.",
                "Universe::_narrow_klass.",
            ];
            owners.iter().find_map(|owner| self.layout.get(&format!("{owner}{part}")))
        };
        let base = self.memory.number(place("_base")?, 7)?;
        let shift = self.memory.int(place("_shift")?).filter(|shift| (0..=16).contains(shift))?;
        self.class(base + (Some(narrow).filter(|it| *it != 0)? << shift))
    }

    /// Returns how many bytes of a header, after its mark word, give its class.
    fn class_bytes(&self) -> u64 {
        let flags = ["UseCompactObjectHeaders", "UseCompressedClassPointers"];
        match flags.map(|it| self.layout.is_on(it)) {
            [true, _] => 0,
            [_, true] => 4,
            _ => 8,
        }
    }

    /// Reads the object that starts at `start`, if one does. `accessed` says which of an array's
    /// elements are wanted.
    fn object_at(
        &self,
        piece: &MemoryCopy,
        start: Address,
        accessed: Address,
        line: LineSize,
    ) -> Option<JavaObject> {
        let offset = accessed.0.saturating_sub(start.0);
        let class = self.class_of(piece.word(start)?, piece.word(start.plus(8)).unwrap_or(0))?;
        let header = 8 + self.class_bytes();
        let member = |bytes, name: &str| ObjectPart {
            bytes,
            step: FieldStep::Member(name.into()),
            ty: None,
        };
        let mut parts = vec![member(0..8, "(mark word)")];
        parts.extend((header > 8).then(|| member(8..header, "(class word)")));
        let mirrored = || {
            let at = self.count(0, "java_lang_Class::_klass_offset")?;
            self.class(piece.word(start.plus(at)).filter(|it| *it >> 56 == 0)?)
        };
        let (name, bytes) = match class.shape {
            ClassShape::Array { header_bytes, element_bytes } => {
                let length = u32::from_le_bytes(*piece.from(start.plus(header))?.first_chunk()?);
                let length = u64::from(i32::try_from(length).ok()?.unsigned_abs());
                let index = |offset: u64| offset.saturating_sub(header_bytes) / element_bytes;
                let near = index(offset.saturating_sub(line.bytes()))
                    ..index(offset.saturating_add(line.bytes()));
                parts.push(member(header..header + 4, "length"));
                parts.extend(near.take_while(|index| *index < length).map(|index| {
                    let at = header_bytes + index * element_bytes;
                    let ty = class.name.strip_prefix('[').map(type_name);
                    ObjectPart {
                        bytes: at..at + element_bytes,
                        step: FieldStep::Index(Some(index)),
                        ty,
                    }
                }));
                let bytes = (header_bytes + length * element_bytes).next_multiple_of(8);
                (class.short_name(), Some(bytes))
            }
            // Static fields follow the object that stands for their class, so its size varies.
            ClassShape::Instance { .. } if class.name == MIRROR => {
                let owner =
                    mirrored().filter(|it| matches!(it.shape, ClassShape::Instance { .. }))?;
                let statics = self.fields(owner.address)?.into_iter().filter(|it| it.is_static());
                parts.extend(statics.map(|field| self.part(field)));
                (owner.short_name(), None)
            }
            ClassShape::Instance { bytes } => {
                parts.extend(self.instance_fields(&class)?.into_iter().map(|it| self.part(it)));
                (class.short_name(), Some(bytes))
            }
        };
        Some(JavaObject { name, start, bytes, parts })
    }

    fn part(&self, field: JavaField) -> ObjectPart {
        let modifiers = String::from_iter(field.modifiers().flat_map(|word| [word, " "]));
        let JavaField { name, signature, offset, .. } = field;
        let bytes = match &*signature {
            "Z" | "B" => 1,
            "C" | "S" => 2,
            "I" | "F" => 4,
            "J" | "D" => 8,
            _ if self.layout.is_on("UseCompressedOops") => 4,
            _ => 8,
        };
        let ty = Some(modifiers + &type_name(&signature));
        ObjectPart { bytes: offset..offset + bytes, step: FieldStep::Member(name.into()), ty }
    }
}

impl JavaObject {
    fn end(&self) -> Option<Address> {
        Some(self.start.plus(self.bytes?)).filter(|end| *end > self.start)
    }

    fn fits(&self, access: &ObjectCopy) -> bool {
        let Some(offset) = access.address.0.checked_sub(self.start.0) else { return false };
        let end = offset.saturating_add(access.size.into());
        // A wide access fills or copies several fields, and the mark word has parts of its own.
        self.parts.iter().any(|part| part.bytes.start == offset)
            && (self.parts.iter().any(|part| part.bytes.end == end) || access.size > 8)
            || end <= 8
    }

    /// Describes the part of the object that lies in the line of an address.
    fn within(&self, address: Address, line: LineSize) -> HeapObject {
        let placed = |ObjectPart { bytes, step, ty }: &ObjectPart| {
            let offset = self.start.plus(bytes.start).0.checked_sub(line.line_of(address).0)?;
            // An element reads as `long[3]`.
            let is_element = matches!(step, FieldStep::Index(_));
            let object = self.name.strip_suffix("[]").filter(|_| is_element).unwrap_or(&self.name);
            let path = FieldPath {
                declared_type: ty.as_deref().map(Into::into),
                bytes: Some(bytes.end - bytes.start),
                ..FieldPath::new(object, [step.clone()])
            };
            let (size, name) = ((bytes.end - bytes.start) as u8, FieldName::of([path])?);
            (offset < line.bytes()).then_some(PlacedField { offset: offset as u8, size, name })
        };
        let fields = self.parts.iter().filter_map(placed).collect();
        HeapObject { name: (*self.name).into(), bytes: self.bytes, fields, is_metadata: false }
    }
}
