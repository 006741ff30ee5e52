//! Indexes the functions, global variables and named types of a unit, in one pass.

use std::hash::{BuildHasher, Hash};
use std::ops::Range;

use gimli::{AttributeValue, DW_AT_low_pc, DW_AT_ranges, Operation, UnitOffset, UnitRef};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::reader::{SectionReader, ranges};

/// These namespaces are libraries of wrappers and containers. The user declared only the field that
/// holds such a type.
const LIBRARIES: [&str; 12] = [
    "std",
    "core",
    "alloc",
    "__gnu_cxx",
    "boost",
    "crossbeam_utils",
    "lock_api",
    "once_cell",
    "parking_lot",
    "portable_atomic",
    "spin",
    "hashbrown",
];

/// Something that other units may look up: a variable by its address, or a type by its name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum IndexKey {
    Variable(u64),
    Definition(QualifiedName),
}

/// The hash of a name and of the scopes around it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct QualifiedName(u64);

/// The entries of one unit that can be looked up by address or by name.
#[derive(Default)]
pub struct UnitIndex {
    pub entries: FxHashMap<IndexKey, UnitOffset>,
    /// The qualified name of each struct, class and union that other units can name too.
    pub qualified: FxHashMap<UnitOffset, QualifiedName>,
    functions: Vec<(Range<u64>, UnitOffset)>,
    /// The entries at the top level, each with its name if it is a library's namespace.
    top_level: Vec<(UnitOffset, Option<&'static str>)>,
}

impl UnitIndex {
    pub fn of(unit: UnitRef<'_, SectionReader>) -> Self {
        let mut index = Self::default();
        // Whatever was indexed before any damage is still of use.
        _ = index.scan(unit);
        index
    }

    pub fn functions_at(&self, address: u64) -> impl Iterator<Item = UnitOffset> {
        let covering = self.functions.iter().filter(move |(range, _)| range.contains(&address));
        covering.map(|&(_, offset)| offset)
    }

    /// Returns the library whose namespace an entry is in.
    pub fn library(&self, offset: UnitOffset) -> Option<&'static str> {
        let after = self.top_level.partition_point(|&(start, _)| start <= offset);
        self.top_level.get(after.checked_sub(1)?)?.1
    }

    fn scan(&mut self, unit: UnitRef<'_, SectionReader>) -> gimli::Result<()> {
        let mut entries = unit.entries_raw(None)?;
        let mut scopes: Vec<Option<QualifiedName>> = Vec::new();
        while !entries.is_empty() {
            let offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else {
                scopes.pop();
                continue;
            };
            entries.skip_attributes(abbreviation.attributes())?;
            let has = |name| abbreviation.attributes().iter().any(|it| it.name() == name);
            let (mut name, mut scope) = (None, scopes.is_empty().then_some(QualifiedName(0)));
            match abbreviation.tag() {
                gimli::DW_TAG_subprogram if has(DW_AT_low_pc) || has(DW_AT_ranges) => {
                    self.functions.extend(ranges(unit, offset).into_iter().map(|it| (it, offset)));
                }
                gimli::DW_TAG_variable if has(gimli::DW_AT_location) => {
                    let key = address(unit, offset).map(IndexKey::Variable);
                    self.entries.extend(key.map(|key| (key, offset)));
                }
                tag @ (gimli::DW_TAG_namespace
                | gimli::DW_TAG_structure_type
                | gimli::DW_TAG_class_type
                | gimli::DW_TAG_union_type) => {
                    let attribute = unit.entry(offset)?.attr_value(gimli::DW_AT_name);
                    name = attribute.and_then(|name| unit.attr_string(name).ok());
                    let outer = scopes.last().copied().flatten();
                    scope = outer.zip(name).map(|(outer, name)| {
                        QualifiedName(FxBuildHasher.hash_one((outer, name.slice())))
                    });
                    if let Some(scope) = scope.filter(|_| tag != gimli::DW_TAG_namespace) {
                        name = None;
                        self.qualified.insert(offset, scope);
                        if has(gimli::DW_AT_byte_size) && !has(gimli::DW_AT_declaration) {
                            self.entries.insert(IndexKey::Definition(scope), offset);
                        }
                    }
                }
                _ => {}
            }
            if scopes.len() == 1 {
                let name = name.map(|name| name.slice());
                let library = LIBRARIES.into_iter().find(|it| Some(it.as_bytes()) == name);
                if self.top_level.last().is_none_or(|&(_, last)| last != library) {
                    self.top_level.push((offset, library));
                }
            }
            if abbreviation.has_children() {
                scopes.push(scope);
            }
        }
        Ok(())
    }
}

/// Returns the address of a variable, if all of it lies at one fixed address.
fn address(unit: UnitRef<'_, SectionReader>, offset: UnitOffset) -> Option<u64> {
    let location = unit.entry(offset).ok()?.attr_value(gimli::DW_AT_location)?;
    let AttributeValue::Exprloc(expression) = location else { return None };
    let mut operations = expression.operations(unit.encoding());
    let address = match operations.next().ok()?? {
        Operation::Address { address } => address,
        Operation::AddressIndex { index } => unit.address(index).ok()?,
        _ => return None,
    };
    operations.next().ok()?.is_none().then_some(address)
}
