//! The variables, structs and arrays that hold a line's bytes, as they were declared.

use serde::{Deserialize, Serialize};

use crate::{Language, Location, Text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Nesting {
    pub records: Vec<Record>,
    /// For each accessed offset, outermost first.
    pub containers: Vec<(u8, Vec<Container>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container {
    /// From the line's first byte. Unset for what lies around an element whose index is unknown.
    pub start: Option<i64>,
    pub shape: ContainerKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ContainerKind {
    Variable {
        declaration: Declaration,
        bytes: u64,
        language: Language,
    },
    /// By their indexes: one of the `records`, and its member that has the byte.
    Record {
        record: usize,
        member: usize,
    },
    Array(Array),
    /// A library's struct, whose members are not the user's to arrange.
    Library {
        name: Text,
        bytes: u64,
        counts_references: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Array {
    pub element: Text,
    pub element_bytes: u64,
    pub count: Option<u64>,
    /// That of the element with the byte, as for [`Container::start`].
    pub element_start: Option<i64>,
}

/// A struct or a class of the user's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Empty if it has none.
    pub name: Text,
    pub is_class: bool,
    pub language: Language,
    pub location: Option<Location>,
    pub bytes: u64,
    pub alignment: u64,
    /// In the order of their declarations.
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub declaration: Declaration,
    pub kind: MemberKind,
    pub offset: u64,
    pub bytes: u64,
    pub alignment: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemberKind {
    Field,
    BitField,
    /// A base class or a pointer to virtual functions, whose place is the compiler's choice.
    Implicit,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Declaration {
    pub name: Text,
    pub ty: Text,
    /// The part of the type that C writes after the name, such as `[16]`.
    pub suffix: Text,
    pub location: Option<Location>,
}
