//! The variables, structs and arrays that hold a line's bytes, as they were declared.

use serde::{Deserialize, Serialize};

use crate::{Language, Location, Text};

/// The declarations around a line's accessed bytes, from which advice drafts a new layout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Nesting {
    pub records: Vec<Record>,
    /// What holds each accessed offset, outermost first.
    pub containers: Vec<(u8, Vec<Container>)>,
}

/// A variable, a struct or an array that holds an accessed byte.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container {
    /// Its offset from the line's first byte. It is unset for what lies around an element whose
    /// index is unknown.
    pub start: Option<i64>,
    pub shape: ContainerKind,
}

/// What a [`Container`] was declared as.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ContainerKind {
    Variable {
        declaration: Declaration,
        bytes: u64,
        language: Language,
    },
    /// A struct of the user's. These are its index in [`Nesting::records`], and that of its member
    /// that has the byte.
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

/// An array, one of whose elements holds an accessed byte.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Array {
    pub element: Text,
    pub element_bytes: u64,
    pub count: Option<u64>,
    /// The offset of that element, counted as [`Container::start`] is.
    pub element_start: Option<i64>,
}

/// A struct or a class of the user's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// It is empty if the struct has no name.
    pub name: Text,
    pub is_class: bool,
    pub language: Language,
    pub location: Option<Location>,
    pub bytes: u64,
    pub alignment: u64,
    /// They are in the order of their declarations.
    pub members: Vec<Member>,
}

/// One member of a [`Record`], with its place in that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub declaration: Declaration,
    pub kind: MemberKind,
    pub offset: u64,
    pub bytes: u64,
    pub alignment: u64,
}

/// Whether a member is an ordinary field, which the user can move freely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemberKind {
    Field,
    BitField,
    /// A base class or a pointer to virtual functions, whose place is the compiler's choice.
    Implicit,
}

/// The name and the type of a variable or a member, as its source spells them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Declaration {
    pub name: Text,
    pub ty: Text,
    /// The part of the type that C writes after the name, such as `[16]`.
    pub suffix: Text,
    pub location: Option<Location>,
}
