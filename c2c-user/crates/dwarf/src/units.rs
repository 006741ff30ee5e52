//! Loads compilation units as they are needed, and finds entries among them.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use c2c_model::Language;
use gimli::{
    AttributeValue, DebugInfoOffset, DebugTypeSignature, LittleEndian, UnitHeader, UnitOffset,
    UnitRef, UnitType,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::index::{IndexKey, UnitIndex};
use crate::reader::{SectionReader, linked};

/// The DWARF debug information of one ELF file.
pub struct Dwarf {
    sections: gimli::Dwarf<SectionReader>,
    pub(crate) supplement: Option<&'static Dwarf>,
    /// The units of `.debug_info` in order, and then those of `.debug_types`.
    units: Vec<(UnitHeader<SectionReader>, OnceCell<Option<&'static CompileUnit>>)>,
    /// The ranges of code, sorted by address. Each has the index of its unit in `units`.
    code: OnceCell<Vec<(Range<u64>, usize)>>,
    signatures: OnceCell<FxHashMap<DebugTypeSignature, (usize, UnitOffset)>>,
    global: RefCell<GlobalIndex>,
}

/// The variables and types that are defined by the units which have been searched so far.
#[derive(Default)]
struct GlobalIndex {
    searched: usize,
    entries: FxHashMap<IndexKey, (usize, UnitOffset)>,
}

impl Dwarf {
    pub fn load(
        section: impl Fn(&str) -> &'static [u8],
        supplement: Option<&'static Self>,
    ) -> &'static Self {
        use gimli::SectionId::{DebugMacinfo, DebugMacro, DebugNames};
        let read = |id: gimli::SectionId| {
            let is_unused = matches!(id, DebugMacinfo | DebugMacro | DebugNames);
            let bytes = if is_unused { &[] } else { section(id.name()) };
            Ok::<_, std::convert::Infallible>(SectionReader::new(bytes, LittleEndian))
        };
        let Ok(mut sections) = gimli::Dwarf::load(read);

        if let Some(supplement) = supplement {
            let debug_str = supplement.sections.debug_str;
            sections.set_sup(gimli::Dwarf { debug_str, ..Default::default() });
        }
        let type_units = sections.type_units().map_while(Result::ok);
        let headers = sections.units().map_while(Result::ok).chain(type_units);
        let (code, signatures, global) = Default::default();
        let units = headers.map(|header| (header, OnceCell::new())).collect();
        Box::leak(Box::new(Self { sections, supplement, units, code, signatures, global }))
    }

    /// Returns the functions whose code includes an address. There are several if the linker folded
    /// them into one.
    pub fn functions_at(&'static self, address: u64) -> Vec<Die> {
        let in_unit = |unit: &'static CompileUnit| {
            unit.index().functions_at(address).map(move |offset| Die::new(unit, offset))
        };
        self.units_at(address).flat_map(in_unit).collect()
    }

    /// Returns whether the unit for an address is only a pointer to a `.dwo` file.
    pub fn is_split_at(&'static self, address: u64) -> bool {
        self.units_at(address).any(|unit| unit.parsed.dwo_id.is_some())
    }

    /// Returns the variable that starts at an address. `users` are instructions that access it,
    /// whose units are searched first.
    pub fn variable_at(&'static self, address: u64, users: &[u64]) -> Option<Die> {
        let key = IndexKey::Variable(address);
        let mut nearby = users.iter().flat_map(|&code| self.units_at(code));
        let found = nearby.find_map(|unit| Some(Die::new(unit, *unit.index().entries.get(&key)?)));
        found.or_else(|| self.search(key))
    }

    pub(crate) fn search(&'static self, key: IndexKey) -> Option<Die> {
        let global = &mut *self.global.borrow_mut();
        while !global.entries.contains_key(&key) {
            let number = global.searched;
            let (header, _) = self.units.get(number)?;
            global.searched += 1;
            // The unit is not kept, because a large program's units would fill the memory.
            let Ok(unit) = self.sections.unit(*header) else { continue };
            for (key, offset) in UnitIndex::of(unit.unit_ref(&self.sections)).entries {
                global.entries.entry(key).or_insert((number, offset));
            }
        }
        let &(number, offset) = global.entries.get(&key)?;
        Some(Die::new(self.unit(number)?, offset))
    }

    fn unit(&'static self, number: usize) -> Option<&'static CompileUnit> {
        let (header, unit) = self.units.get(number)?;
        let load = || self.sections.unit(*header).map(|it| CompileUnit::new(self, it)).ok();
        *unit.get_or_init(|| Some(Box::leak(Box::new(load()?))))
    }

    fn units_at(&'static self, address: u64) -> impl Iterator<Item = &'static CompileUnit> {
        /// Ranges overlap where the linker kept one copy of a function that many units have.
        const MAX_OVERLAPS: usize = 4;
        let code = self.code.get_or_init(|| self.code_ranges());
        let below = code.iter().take(code.partition_point(|(range, _)| range.start <= address));
        let near =
            below.rev().take(MAX_OVERLAPS).filter(move |(range, _)| range.contains(&address));
        near.filter_map(|&(_, number)| self.unit(number))
    }

    fn code_ranges(&self) -> Vec<(Range<u64>, usize)> {
        let (mut ranges, mut listed) = (Vec::new(), FxHashSet::default());
        let mut add = |range, number| ranges.extend(linked(range).map(|range| (range, number)));
        let mut tables = self.sections.debug_aranges.headers();
        while let Ok(Some(table)) = tables.next() {
            let Some(number) = self.number_at(table.debug_info_offset()) else { continue };
            listed.insert(number);
            table.entries().map_while(Result::ok).for_each(|entry| add(entry.range(), number));
        }
        // clang and Go write no `.debug_aranges`, so their units have to be read.
        let unlisted = self.units.iter().enumerate().filter(|(number, _)| !listed.contains(number));
        for (number, (header, _)) in unlisted {
            let own = self.sections.unit(*header).and_then(|unit| self.sections.unit_ranges(&unit));
            let own = own.into_iter().flat_map(|own| own.map_while(Result::ok));
            own.for_each(|range| add(range, number));
        }
        ranges.sort_unstable_by_key(|(range, number)| (range.start, *number));
        ranges
    }

    fn number_at(&self, offset: DebugInfoOffset) -> Option<usize> {
        let starts_before = |header: &UnitHeader<SectionReader>| {
            header.debug_info_offset().is_some_and(|start| start <= offset)
        };
        self.units.partition_point(|(header, _)| starts_before(header)).checked_sub(1)
    }

    pub(crate) fn die_at(&'static self, offset: DebugInfoOffset) -> Option<Die> {
        let unit = self.unit(self.number_at(offset)?)?;
        Some(Die::new(unit, offset.to_unit_offset(&unit.parsed.header)?))
    }

    pub(crate) fn signed(&'static self, signature: DebugTypeSignature) -> Option<Die> {
        let signed = |(number, (header, _)): (_, &(UnitHeader<_>, _))| match header.type_() {
            UnitType::Type { type_signature: key, type_offset } => {
                Some((key, (number, type_offset)))
            }
            _ => None,
        };
        let all = || self.units.iter().enumerate().filter_map(signed).collect();
        let signatures = self.signatures.get_or_init(all);
        let &(number, offset) = signatures.get(&signature)?;
        Some(Die::new(self.unit(number)?, offset))
    }
}

/// One unit of debug information, which usually describes one source file and its headers.
pub struct CompileUnit {
    pub dwarf: &'static Dwarf,
    pub parsed: gimli::Unit<SectionReader>,

    pub language: Option<Language>,
    index: OnceCell<UnitIndex>,
}

impl CompileUnit {
    pub fn new(dwarf: &'static Dwarf, parsed: gimli::Unit<SectionReader>) -> Self {
        let root = parsed.entry(parsed.header.root_offset()).ok();
        let language = match root.and_then(|root| root.attr_value(gimli::DW_AT_language)) {
            Some(AttributeValue::Language(gimli::DW_LANG_Rust)) => Some(Language::Rust),
            Some(AttributeValue::Language(gimli::DW_LANG_Go)) => Some(Language::Go),
            Some(AttributeValue::Language(other)) => match other.static_string().unwrap_or("") {
                name if name.contains("C_plus_plus") => Some(Language::Cpp),
                name if name.contains("Fortran") => Some(Language::Fortran),
                name => name.contains("_C").then_some(Language::C),
            },
            _ => None,
        };
        Self { dwarf, parsed, language, index: OnceCell::new() }
    }

    pub fn reader(&self) -> UnitRef<'_, SectionReader> {
        self.parsed.unit_ref(&self.dwarf.sections)
    }

    pub fn index(&self) -> &UnitIndex {
        self.index.get_or_init(|| UnitIndex::of(self.reader()))
    }
}

/// A debugging information entry (DIE): a function, a variable, a type or a part of one. It is a
/// cheap handle, whose attributes are read on demand.
#[derive(Clone, Copy)]
pub struct Die {
    pub(crate) unit: &'static CompileUnit,
    pub(crate) offset: UnitOffset,
}

impl Die {
    pub(crate) fn new(unit: &'static CompileUnit, offset: UnitOffset) -> Self {
        Self { unit, offset }
    }
}
