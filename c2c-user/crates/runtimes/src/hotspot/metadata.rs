//! Names the JVM's own memory, which compiled code uses too. None of it moves, so it can be read
//! after the sample.

use std::ops::Range;

use c2c_model::{Address, FieldName, FieldPath, FieldStep, LineSize, PlacedField};
use c2c_names_wire::HeapObject;

use super::reader::JvmReader;

/// The start of a method's profile is looked for this far back from an access.
const MAX_PROFILE_BYTES: u64 = 32 << 10;
/// The low bits of the mark word of an object that has a monitor.
const HAS_MONITOR: u64 = 0b10;

impl JvmReader<'_> {
    pub(super) fn heap(&self) -> Option<Range<u64>> {
        let heap = self.pointer(0, "Universe::_collectedHeap")?;
        self.region(self.at(heap, "CollectedHeap::_reserved")?)
    }

    pub(super) fn metadata_at(&self, address: Address, line: LineSize) -> Option<HeapObject> {
        (!self.heap()?.contains(&address.0) && address.0 >> 56 == 0).then_some(())?;
        let (path, bytes, is_metadata) = match self.monitor_at(address.0) {
            // A monitor is the program's lock, although the JVM keeps it.
            Some((owner, bytes)) => {
                (FieldPath::new(owner, [FieldStep::Member("(monitor)".into())]), bytes, false)
            }
            None => {
                let (name, bytes) =
                    self.card_table(address.0).or_else(|| self.structure_at(address.0))?;
                (FieldPath::new(name, []), bytes, true)
            }
        };
        let start = line.line_of(address).0;
        let offset = bytes.start.saturating_sub(start);
        let size = ((bytes.end - start).min(line.bytes()) - offset) as u8;
        let name = path.object.clone();
        let field = PlacedField { offset: offset as u8, size, name: FieldName::of([path])? };
        Some(HeapObject { name, bytes: None, fields: vec![field], is_metadata })
    }

    fn region(&self, region: u64) -> Option<Range<u64>> {
        let start = self.memory.number(self.at(region, "MemRegion::_start")?, 7)?;
        Some(start..start + 8 * self.memory.number(self.at(region, "MemRegion::_word_size")?, 7)?)
    }

    fn card_table(&self, address: u64) -> Option<(String, Range<u64>)> {
        let barriers = self.pointer(0, "BarrierSet::_barrier_set")?;
        let table = self.pointer(barriers, "CardTableBarrierSet::_card_table")?;
        // Other collectors keep something else there.
        (self.region(self.at(table, "CardTable::_whole_heap")?) == self.heap()).then_some(())?;
        let start = self.pointer(table, "CardTable::_byte_map")?;
        let cards = start..start + self.pointer(table, "CardTable::_byte_map_size")?;
        cards.contains(&address).then(|| ("the JVM's card table".into(), cards))
    }

    /// Finds the monitor at an address. Returns the class of the object that it locks, and its
    /// bytes.
    fn monitor_at(&self, address: u64) -> Option<(String, Range<u64>)> {
        let bytes = self.layout.get("ObjectMonitor")?.min(MAX_PROFILE_BYTES);
        words_before(address, bytes).find_map(|start| {
            let handle = self.pointer(start, "ObjectMonitor::_object")?;
            let object =
                if self.layout.release < 16 { handle } else { self.memory.pointer(handle)? };
            let mark = self.memory.number(object, 8)?;
            let is_its = match self.layout.is_on("UseObjectMonitorTable") {
                true => mark & 0b11 == HAS_MONITOR,
                false => mark == start | HAS_MONITOR,
            };
            let class =
                self.class_of(mark, self.memory.number(object + 8, 8)?).filter(|_| is_its)?;
            Some((class.short_name(), start..start + bytes))
        })
    }

    /// Finds the class or the method's profile at an address. Returns a name for it, and its bytes.
    fn structure_at(&self, address: u64) -> Option<(String, Range<u64>)> {
        let starts = words_before(address, MAX_PROFILE_BYTES).filter(|at| self.has_vtable(*at));
        let mut found = starts.filter_map(|start| {
            if let Some(class) = self.class(start) {
                let name = format!("the JVM's record of class {}", class.short_name());
                return Some((name, start..self.at(start, "InstanceKlass")?));
            }
            let method = self.pointer(start, "MethodData::_method")?;
            (self.pointer(method, "Method::_method_data")? == start).then_some(())?;
            let name = format!("the JVM's profile of {}", self.method(method, None)?.function);
            Some((name, start..start + self.count(start, "MethodData::_size")?))
        });
        found.next().filter(|(_, bytes)| bytes.contains(&address))
    }
}

/// Returns the addresses of the words in `bytes` bytes, going back from the one that an address is
/// in.
fn words_before(address: u64, bytes: u64) -> impl Iterator<Item = u64> {
    (0..bytes / 8).map_while(move |back| (address & !7).checked_sub(8 * back))
}
