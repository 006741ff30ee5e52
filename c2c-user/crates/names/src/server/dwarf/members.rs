//! Where the members of a struct, class or union lie.

use super::{Die, Shape, Type};

pub struct Member {
    /// Unset for a base class, an enum's variant, and an anonymous struct or union.
    pub name: Option<&'static str>,
    pub start: i64,
    /// Unset for an array of unstated length at a struct's end.
    pub end: Option<i64>,
    pub ty: Type,
    pub die: Die,
}

pub fn members(record: Type, definition: Die) -> Vec<Member> {
    let mut members = Vec::new();
    for child in definition.children() {
        match child.tag() {
            Some(gimli::DW_TAG_member | gimli::DW_TAG_inheritance) => members.extend(member(child)),
            // Which variant a user's enum holds is unknown. `Option` has one that matters.
            Some(gimli::DW_TAG_variant_part) if !record.is_users() => {
                let variants = child.children().into_iter().flat_map(Die::children);
                members.extend(
                    variants.filter_map(member).map(|variant| Member { name: None, ..variant }),
                );
            }
            _ => {}
        }
    }
    let starts: Vec<i64> = members.iter().map(|member| member.start).collect();
    for (at, member) in members.iter_mut().enumerate() {
        let is_array = member.ty.is_repeated()
            || (!member.ty.is_record() && matches!(member.ty.shape(), Shape::Array { .. }));
        // rustc describes the slice in an `Arc<[T]>` as one `T`.
        if member.name == Some("data") && record.is_named("ArcInner<[") && !is_array {
            (member.ty, member.end) = (member.ty.repeated(), None);
        } else if member.end.is_none() {
            member.end = starts
                .get(at + 1)
                .copied()
                .or_else(|| (!is_array).then(|| record.size().unwrap_or(0)));
        }
    }
    members
}

fn member(die: Die) -> Option<Member> {
    let location = gimli::DW_AT_data_member_location;
    // A static member is not in the object, and a virtual base has no fixed place.
    if die.flag(gimli::DW_AT_declaration)
        || (die.attribute(location).is_some() && die.number(location).is_none())
    {
        return None;
    }
    let (ty, start) = (die.ty()?, die.number(location).unwrap_or(0));
    let name = die.name().filter(|_| die.tag() == Some(gimli::DW_TAG_member));
    let Some(bits) = die.number(gimli::DW_AT_bit_size) else {
        return Some(Member {
            name,
            start,
            end: ty.size().and_then(|size| start.checked_add(size)),
            ty,
            die,
        });
    };
    let first = die.number(gimli::DW_AT_data_bit_offset).or_else(|| {
        // The older form counts down from the top of the field's storage unit.
        let top = start
            .checked_add(die.number(gimli::DW_AT_byte_size).or_else(|| ty.size())?)?
            .checked_mul(8)?;
        top.checked_sub(die.number(gimli::DW_AT_bit_offset)?)?.checked_sub(bits)
    })?;
    Some(Member {
        name,
        start: first / 8,
        end: Some(first.checked_add(bits)?.checked_add(7)? / 8),
        ty,
        die,
    })
}

impl Member {
    pub fn alignment(&self, depth: u32, visits: &mut u32) -> i64 {
        self.die.number(gimli::DW_AT_alignment).unwrap_or_else(|| self.ty.alignment(depth, visits))
    }
}
