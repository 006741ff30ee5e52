//! Types and variables from DWARF. Units load one at a time, as they are needed.
//!
//! Damage shows as `None`, and every walk has a limit, so that a cycle ends too.

mod die;
mod index;
mod layout;
mod members;
mod record;
mod spelling;
mod types;
mod variables;

use std::cell::{OnceCell, RefCell};
use std::ops::Range;

pub use die::Die;
use die::Unit;
use gimli::{
    DebugInfoOffset, DebugTypeSignature, EndianSlice, LittleEndian, UnitHeader, UnitOffset,
    UnitType,
};
use index::{Index, Key};
pub use layout::{Leaf, Step, Via};
use rustc_hash::{FxHashMap, FxHashSet};
pub use types::{Shape, Type};
pub use variables::{Holder, Location, Variable};

use super::elf::Elf;
use super::leak;

type Reader = EndianSlice<'static, LittleEndian>;

pub struct Dwarf {
    sections: gimli::Dwarf<Reader>,
    supplement: Option<&'static Dwarf>,
    /// Those of `.debug_info` in order, then those of `.debug_types`.
    units: Vec<(UnitHeader<Reader>, OnceCell<Option<&'static Unit>>)>,
    /// Sorted, each with its index in `units`.
    code: OnceCell<Vec<(Range<u64>, usize)>>,
    signatures: OnceCell<FxHashMap<DebugTypeSignature, (usize, UnitOffset)>>,
    catalogue: RefCell<Catalogue>,
}

/// What the units that were searched so far define.
#[derive(Default)]
struct Catalogue {
    searched: usize,
    entries: FxHashMap<Key, (usize, UnitOffset)>,
}

impl Dwarf {
    pub fn load(elf: &Elf, supplement: Option<&Elf>) -> &'static Self {
        use gimli::SectionId::{DebugMacinfo, DebugMacro, DebugNames};
        let section = |id: gimli::SectionId| {
            let unused = matches!(id, DebugMacinfo | DebugMacro | DebugNames);
            Ok::<_, std::convert::Infallible>(Reader::new(
                if unused { &[] } else { elf.section(id.name()) },
                LittleEndian,
            ))
        };
        let Ok(mut sections) = gimli::Dwarf::load(section);
        let supplement = supplement.map(|elf| Self::load(elf, None));
        if let Some(supplement) = supplement {
            sections.set_sup(gimli::Dwarf {
                debug_str: supplement.sections.debug_str,
                ..Default::default()
            });
        }
        let headers = sections
            .units()
            .map_while(Result::ok)
            .chain(sections.type_units().map_while(Result::ok));
        let units = headers.map(|header| (header, OnceCell::new())).collect();
        leak(Self {
            sections,
            supplement,
            units,
            code: OnceCell::new(),
            signatures: OnceCell::new(),
            catalogue: RefCell::default(),
        })
    }

    /// The functions whose code includes an address: several, if the linker folded them into one.
    pub fn functions_at(&'static self, address: u64) -> Vec<Die> {
        let units = self.units_at(address);
        units
            .flat_map(|unit| {
                unit.index().functions_at(address).map(move |offset| Die::new(unit, offset))
            })
            .collect()
    }

    /// Whether the unit for an address is only a pointer to a `.dwo` file.
    pub fn is_split_at(&'static self, address: u64) -> bool {
        self.units_at(address).any(|unit| unit.parsed.dwo_id.is_some())
    }

    /// The variable that starts at an address. Code that uses it is likely to share its unit.
    pub fn variable_at(&'static self, address: u64, users: &[u64]) -> Option<Die> {
        let key = Key::Variable(address);
        let mut nearby = users.iter().flat_map(|&code| self.units_at(code));
        nearby
            .find_map(|unit| Some(Die::new(unit, *unit.index().entries.get(&key)?)))
            .or_else(|| self.search(key))
    }

    fn search(&'static self, key: Key) -> Option<Die> {
        let catalogue = &mut *self.catalogue.borrow_mut();
        while !catalogue.entries.contains_key(&key) {
            let number = catalogue.searched;
            let (header, _) = self.units.get(number)?;
            catalogue.searched += 1;
            // Not kept: a large program's units would fill the memory.
            let Ok(unit) = self.sections.unit(*header) else { continue };
            for (key, offset) in Index::of(unit.unit_ref(&self.sections)).entries {
                catalogue.entries.entry(key).or_insert((number, offset));
            }
        }
        let &(number, offset) = catalogue.entries.get(&key)?;
        Some(Die::new(self.unit(number)?, offset))
    }

    fn unit(&'static self, number: usize) -> Option<&'static Unit> {
        let (header, unit) = self.units.get(number)?;
        *unit.get_or_init(|| Some(leak(Unit::new(self, self.sections.unit(*header).ok()?))))
    }

    fn units_at(&'static self, address: u64) -> impl Iterator<Item = &'static Unit> {
        /// Ranges overlap where the linker kept one copy of a function that many units have.
        const MAX_OVERLAPS: usize = 4;
        let code = self.code.get_or_init(|| self.code_ranges());
        let below = code.iter().take(code.partition_point(|(range, _)| range.start <= address));
        let near =
            below.rev().take(MAX_OVERLAPS).filter(move |(range, _)| range.contains(&address));
        near.filter_map(|&(_, number)| self.unit(number))
    }

    fn code_ranges(&self) -> Vec<(Range<u64>, usize)> {
        let mut ranges = Vec::new();
        let mut listed = FxHashSet::default();
        let mut tables = self.sections.debug_aranges.headers();
        while let Ok(Some(table)) = tables.next() {
            let Some(number) = self.number_at(table.debug_info_offset()) else { continue };
            listed.insert(number);
            ranges
                .extend(table.entries().map_while(Result::ok).map(|entry| (entry.range(), number)));
        }
        // clang and Go write no such table.
        for (number, (header, _)) in
            self.units.iter().enumerate().filter(|(number, _)| !listed.contains(number))
        {
            let own = self.sections.unit(*header).and_then(|unit| self.sections.unit_ranges(&unit));
            ranges.extend(
                own.into_iter()
                    .flat_map(|own| own.map_while(Result::ok))
                    .map(|range| (range, number)),
            );
        }
        let mut ranges: Vec<_> = ranges
            .into_iter()
            .filter_map(|(range, number)| Some((linked(range)?, number)))
            .collect();
        ranges.sort_unstable_by_key(|(range, number)| (range.start, *number));
        ranges
    }

    fn number_at(&self, offset: DebugInfoOffset) -> Option<usize> {
        let starts_before = |header: &UnitHeader<Reader>| {
            header.debug_info_offset().is_some_and(|start| start <= offset)
        };
        self.units.partition_point(|(header, _)| starts_before(header)).checked_sub(1)
    }

    fn die_at(&'static self, offset: DebugInfoOffset) -> Option<Die> {
        let unit = self.unit(self.number_at(offset)?)?;
        Some(Die::new(unit, offset.to_unit_offset(&unit.parsed.header)?))
    }

    fn signed(&'static self, signature: DebugTypeSignature) -> Option<Die> {
        let signatures = self.signatures.get_or_init(|| {
            let types = self.units.iter().enumerate().filter_map(|(number, (header, _))| {
                match header.type_() {
                    UnitType::Type { type_signature, type_offset } => {
                        Some((type_signature, (number, type_offset)))
                    }
                    _ => None,
                }
            });
            types.collect()
        });
        let &(number, offset) = signatures.get(&signature)?;
        Some(Die::new(self.unit(number)?, offset))
    }
}

/// `None` for code that the linker discarded, which it leaves at address 0 or 1.
fn linked(range: gimli::Range) -> Option<Range<u64>> {
    (range.begin > 1 && range.begin < range.end).then_some(range.begin..range.end)
}
