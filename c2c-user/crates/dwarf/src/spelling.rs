//! Spells types as their language writes them in a declaration.

use c2c_model::{Declaration, Language};

use crate::units::Die;

pub const MAX_SPELLED_LAYERS: usize = 16;

impl Die {
    /// Returns the declaration of a variable or a member.
    pub fn declaration(self, language: Language) -> Declaration {
        let ty = self.origins().find_map(|die| die.reference(gimli::DW_AT_type));
        let (ty, mut suffix) = spell(ty, language, MAX_SPELLED_LAYERS);
        suffix.extend(self.number(gimli::DW_AT_bit_size).map(|bits| format!(" : {bits}")));
        Declaration {
            name: self.short_name().unwrap_or_default().into(),
            ty: ty.into(),
            suffix: suffix.into(),
            location: self.declared_at(),
        }
    }
}

/// Returns what comes before a name of this type in a declaration, and what follows it.
pub fn spell(ty: Option<Die>, language: Language, layers: usize) -> (String, String) {
    let Some((ty, layers)) = ty.zip(layers.checked_sub(1)) else {
        return ("void".into(), String::new());
    };
    let ty = ty.reference(gimli::DW_AT_signature).unwrap_or(ty);
    if let Some(name) = name(ty, language) {
        return (name, String::new());
    }
    let (inner, suffix) = spell(ty.reference(gimli::DW_AT_type), language, layers);
    let qualified = |word: &str| match inner.ends_with('*') {
        true => format!("{inner}{word}"),
        false => format!("{word} {inner}"),
    };
    let pointer = |mark: &str| match (language, suffix.is_empty()) {
        (Language::Rust, _) => (format!("*const {inner}"), String::new()),
        (_, true) if inner.ends_with('*') => (format!("{inner}{mark}"), String::new()),
        (_, true) => (format!("{inner} {mark}"), String::new()),
        (_, false) => (format!("{inner} ({mark}"), format!("){suffix}")),
    };
    match ty.tag() {
        Some(gimli::DW_TAG_const_type) => (qualified("const"), suffix),
        Some(gimli::DW_TAG_volatile_type) => (qualified("volatile"), suffix),
        Some(gimli::DW_TAG_atomic_type) => (qualified("_Atomic"), suffix),
        Some(gimli::DW_TAG_pointer_type) => pointer("*"),
        Some(gimli::DW_TAG_reference_type) => pointer("&"),
        Some(gimli::DW_TAG_subroutine_type) => (inner, format!("(...){suffix}")),
        Some(gimli::DW_TAG_array_type) => array(ty, inner, &suffix, language),
        Some(gimli::DW_TAG_union_type) => ("union { ... }".into(), String::new()),
        Some(gimli::DW_TAG_enumeration_type) => ("enum { ... }".into(), String::new()),
        Some(gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type) => {
            ("struct { ... }".into(), String::new())
        }
        _ => (inner, suffix),
    }
}

fn name(ty: Die, language: Language) -> Option<String> {
    let name = ty.name()?;
    Some(match (language, ty.tag()?) {
        (Language::Rust, _) => ty.short_name()?,
        (Language::Go, _) => without_import_paths(name),
        (Language::Cpp, _) => match ty.unit.index().library(ty.offset) {
            Some(library) => format!("{library}::{name}"),
            None => name.into(),
        },
        (Language::Fortran, gimli::DW_TAG_structure_type) => format!("type({name})"),
        (_, gimli::DW_TAG_structure_type) => format!("struct {name}"),
        (_, gimli::DW_TAG_union_type) => format!("union {name}"),
        (_, gimli::DW_TAG_enumeration_type) => format!("enum {name}"),
        _ => name.into(),
    })
}

fn array(ty: Die, element: String, suffix: &str, language: Language) -> (String, String) {
    let lengths = ty.children().into_iter().map(|it| it.length().map(|it| it.to_string()));
    match language {
        Language::Rust => {
            let nest =
                |inner, length: Option<_>| format!("[{inner}; {}]", length.unwrap_or_default());
            (lengths.rev().fold(element, nest), String::new())
        }
        Language::Fortran => {
            let lengths: Vec<_> = lengths.map(|it| it.unwrap_or(":".into())).collect();
            (element, format!("({})", lengths.join(", ")))
        }
        _ => {
            let own: String = lengths.map(|it| format!("[{}]", it.unwrap_or_default())).collect();
            (element, own + suffix)
        }
    }
}

/// Shortens a Go type's name, so that `[]sync/atomic.Int64` becomes `[]atomic.Int64`.
fn without_import_paths(name: &str) -> String {
    let words = name.split_inclusive(['[', ']', '*', ' ', ',', '(']);
    let own = words.map(|word| word.rsplit('/').next().unwrap_or(word));
    own.map(|word| word.strip_prefix("main.").unwrap_or(word)).collect()
}
