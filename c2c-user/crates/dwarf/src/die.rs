//! Reads the attributes and the children of a debugging information entry (DIE).

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use c2c_model::{Language, Location};
use gimli::{AttributeValue, DwAt, DwTag};

use crate::reader::{SectionReader, located, ranges};
use crate::units::Die;

const MAX_ORIGINS: usize = 8;

impl Die {
    /// Returns a key that is equal for the same entry, and for no other.
    pub fn identity(self) -> (usize, usize) {
        (std::ptr::from_ref(self.unit).addr(), self.offset.0)
    }

    pub fn is_in(self, language: Language) -> bool {
        self.unit.language == Some(language)
    }

    /// Returns the language of the entry's unit. A unit of types that several others share has
    /// none.
    pub fn language(self) -> Option<Language> {
        self.unit.language
    }

    /// Returns where the entry was declared. rustc and Go do not record that for types.
    pub fn declared_at(self) -> Option<Location> {
        let line = self.origins().find_map(|die| die.number(gimli::DW_AT_decl_line))?;
        let (unit, file) =
            self.origins().find_map(|it| Some((it.unit, it.attribute(gimli::DW_AT_decl_file)?)))?;
        let AttributeValue::FileIndex(index) = file else { return None };
        let header = unit.parsed.line_program.as_ref()?.header();
        let file = header.file(index)?;
        let parts = file.directory(header).into_iter().chain([file.path_name()]);
        let parts = parts.filter_map(|part| unit.reader().attr_string(part).ok());
        let parts = unit.parsed.comp_dir.into_iter().chain(parts);
        let path: PathBuf = parts.map(|part| OsStr::from_bytes(part.slice())).collect();
        located(&path, line.try_into().ok()?)
    }

    pub fn tag(self) -> Option<DwTag> {
        Some(self.unit.parsed.entries_raw(Some(self.offset)).ok()?.read_abbreviation().ok()??.tag())
    }

    pub fn is_any(self, tags: &[DwTag]) -> bool {
        self.tag().is_some_and(|tag| tags.contains(&tag))
    }

    pub fn attribute(self, name: DwAt) -> Option<AttributeValue<SectionReader>> {
        let mut entries = self.unit.parsed.entries_raw(Some(self.offset)).ok()?;
        let all = entries.read_abbreviation().ok()??.attributes();
        let index = all.iter().position(|attribute| attribute.name() == name)?;
        entries.skip_attributes(&all[..index]).ok()?;
        Some(entries.read_attribute(all[index]).ok()?.value())
    }

    pub fn number(self, name: DwAt) -> Option<i64> {
        let value = self.attribute(name)?;
        value.udata_value().map(u64::cast_signed).or_else(|| value.sdata_value())
    }

    pub fn flag(self, name: DwAt) -> bool {
        self.attribute(name) == Some(AttributeValue::Flag(true))
    }

    pub fn reference(self, name: DwAt) -> Option<Self> {
        match self.attribute(name)? {
            AttributeValue::UnitRef(offset) => Some(Self::new(self.unit, offset)),
            AttributeValue::DebugInfoRef(offset) => self.unit.dwarf.die_at(offset),
            AttributeValue::DebugInfoRefSup(offset) => self.unit.dwarf.supplement?.die_at(offset),
            AttributeValue::DebugTypesRef(signature) => self.unit.dwarf.signed(signature),
            _ => None,
        }
    }

    /// Returns this entry, and then the declarations that it completes and takes attributes from.
    pub fn origins(self) -> impl Iterator<Item = Self> {
        let links = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
        let origin = move |die: &Self| links.into_iter().find_map(|link| die.reference(link));
        std::iter::successors(Some(self), origin).take(MAX_ORIGINS)
    }

    pub fn name(self) -> Option<&'static str> {
        self.origins().find_map(|die| {
            die.unit.reader().attr_string(die.attribute(gimli::DW_AT_name)?).ok()?.to_string().ok()
        })
    }

    /// Returns the name without its module, namespace or package. Type parameters lose theirs too.
    pub fn short_name(self) -> Option<String> {
        let name = self.name()?;
        if self.is_in(Language::Go) {
            // Go names an anonymous struct by listing all its fields.
            (!name.starts_with("struct {")).then_some(())?;
            let head = name.split('[').next().unwrap_or(name);
            return Some(name[head.rfind('.').map_or(0, |dot| dot + 1)..].to_owned());
        }
        let mut parts = name.split("::").collect::<Vec<_>>();
        let last = parts.pop().unwrap_or_default();
        let is_of_path = |c: char| c.is_alphanumeric() || "_{}#".contains(c);
        let heads = parts.into_iter().map(|part| part.trim_end_matches(is_of_path));
        Some(heads.chain([last]).collect())
    }

    /// Returns whether it was declared in a standard library's namespace or package.
    pub fn is_library(self) -> bool {
        const GO: [&str; 7] =
            ["sync.", "sync/", "internal/", "runtime/", "runtime.iface", "runtime.eface", "[]"];
        if self.is_in(Language::Go) {
            let is_standard = |name: &str| GO.iter().any(|start| name.starts_with(start));
            return self.name().is_some_and(|name| name == "string" || is_standard(name));
        }
        self.origins().any(|die| die.unit.index().library(die.offset).is_some())
    }

    pub fn children(self) -> Vec<Self> {
        let mut children = Vec::new();
        let mut tree = self.unit.parsed.entries_tree(Some(self.offset)).ok();
        if let Some(root) = tree.as_mut().and_then(|tree| tree.root().ok()) {
            let mut nodes = root.children();
            while let Ok(Some(node)) = nodes.next() {
                children.push(Self::new(self.unit, node.entry().offset()));
            }
        }
        children
    }

    /// Returns the number of elements, if this entry is one dimension of an array.
    pub fn length(self) -> Option<i64> {
        let first = self.number(gimli::DW_AT_lower_bound);
        let first = first.unwrap_or(self.is_in(Language::Fortran).into());
        self.number(gimli::DW_AT_count)
            .or_else(|| self.number(gimli::DW_AT_upper_bound)?.checked_sub(first)?.checked_add(1))
    }

    /// Returns the addresses of the code of a function or a block.
    pub fn ranges(self) -> Vec<Range<u64>> {
        ranges(self.unit.reader(), self.offset)
    }
}
