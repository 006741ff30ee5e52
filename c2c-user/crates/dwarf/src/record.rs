//! Describes one of the user's structs, so that its layout can be advised on.

use c2c_model::{Language, Member, MemberKind, Record};

use crate::layout::{MAX_DEPTH, MAX_VISITS};
use crate::types::{Type, TypeShape};

const MAX_MEMBERS: usize = 1024;

impl Type {
    /// Describes this struct and its members. Returns `None` for a union, and for a type that the
    /// user did not declare. `language` is used if the type's unit states none.
    pub fn record(self, language: Language) -> Option<Record> {
        let (TypeShape::Record(members), die) = (self.shape(), self.definition()) else {
            return None;
        };
        let name = self.name().unwrap_or_default();
        let language = die.language().unwrap_or(language);
        // rustc's closures and tuples have such names.
        let is_declared = self.is_users() && !name.starts_with(['{', '(']);
        (is_declared && !self.is_union() && members.len() <= MAX_MEMBERS).then_some(())?;
        let (bytes, mut visits) = (self.size()?.unsigned_abs(), MAX_VISITS);
        // In a packed struct, an alignment is no greater than the offset and the size allow.
        let at_most = |alignment: i64, offset: u64| {
            1 << (alignment.max(1).unsigned_abs() | offset | bytes).trailing_zeros()
        };
        let members = members.iter().map(|member| {
            let (die, offset) = (member.die, member.start.try_into().ok()?);
            let is_base = die.tag() == Some(gimli::DW_TAG_inheritance);
            let kind = match die.number(gimli::DW_AT_bit_size) {
                _ if is_base || die.flag(gimli::DW_AT_artificial) => MemberKind::Implicit,
                Some(_) => MemberKind::BitField,
                None => MemberKind::Field,
            };
            let end = member.end.unwrap_or(member.start);
            let alignment = at_most(member.alignment(MAX_DEPTH, &mut visits), offset);
            let bytes = end.checked_sub(member.start)?.try_into().ok()?;
            let mut declaration = die.declaration(language);
            // The declaration must keep an explicit alignment, since the user may copy it from the
            // advice.
            if alignment > member.ty.alignment(MAX_DEPTH, &mut visits).unsigned_abs() {
                let keyword = if language == Language::Cpp { "alignas" } else { "_Alignas" };
                declaration.ty = format!("{keyword}({alignment}) {}", declaration.ty).into();
            }
            Some(Member { declaration, kind, offset, bytes, alignment })
        });
        let members = members.collect::<Option<Vec<_>>>()?;
        let stated = die.number(gimli::DW_AT_alignment).map(|it| at_most(it, 0));
        Some(Record {
            name: name.into(),
            is_class: die.tag() == Some(gimli::DW_TAG_class_type),
            language,
            location: die.declared_at(),
            bytes,
            alignment: members.iter().map(|it| it.alignment).chain(stated).max().unwrap_or(1),
            members,
        })
    }
}
