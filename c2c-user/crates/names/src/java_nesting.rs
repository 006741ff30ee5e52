//! Describes the Java objects that contain a line's bytes. Only their fields in that line are
//! known, and the JVM chooses where those go.

use c2c_model::{
    Array, Container, ContainerKind, DataQuery, Declaration, FieldName, FieldStep, Language,
    Member, MemberKind, Nesting, PlacedField, Record,
};
use c2c_names_wire::HeapObject;

/// Finds the object that contains each access. `accessed` has the name of each of the query's
/// accesses.
pub fn nesting(seen: &[HeapObject], query: &DataQuery, accessed: &[Option<FieldName>]) -> Nesting {
    let mut nesting =
        Nesting { records: seen.iter().map(record).collect(), containers: Vec::new() };
    for (access, name) in query.accesses.iter().zip(accessed) {
        let Ok(offset) = u8::try_from(access.offset) else { continue };
        let is_it =
            |field: &PlacedField| field.offset == offset && Some(&field.name) == name.as_ref();
        let container = seen.iter().enumerate().find_map(|(record, object)| {
            let member = object.fields.iter().position(is_it)?;
            let (field, start) = (&object.fields[member], object.fields.first()?.offset.into());
            let shape = match field.name.paths().first()? {
                path if matches!(path.steps[..], [FieldStep::Index(_)]) => {
                    ContainerKind::Array(Array {
                        element: path.object.clone(),
                        element_bytes: field.size.into(),
                        count: None,
                        element_start: Some(offset.into()),
                    })
                }
                _ => ContainerKind::Record { record, member },
            };
            Some(Container { start: Some(start), shape })
        });
        if nesting.containers.iter().all(|(known, _)| *known != offset) {
            nesting.containers.extend(container.map(|container| (offset, vec![container])));
        }
    }
    nesting
}

fn record(object: &HeapObject) -> Record {
    let start = object.fields.first().map_or(0, |field| field.offset);
    let member = |field: &PlacedField| {
        let path = field.name.paths().first();
        let name = path.and_then(|it| it.members().next().cloned()).unwrap_or_default();
        // A header's words have no type.
        let ty = path.and_then(|it| it.declared_type.clone());
        Member {
            kind: if ty.is_some() { MemberKind::Field } else { MemberKind::Implicit },
            declaration: Declaration { name, ty: ty.unwrap_or_default(), ..Declaration::default() },
            offset: field.offset.saturating_sub(start).into(),
            bytes: field.size.into(),
            alignment: 1,
        }
    };
    Record {
        name: object.name.clone(),
        is_class: true,
        language: Language::Java,
        location: None,
        bytes: object.bytes.unwrap_or(0),
        alignment: 8,
        members: object.fields.iter().map(member).collect(),
    }
}
