//! Reads the layout of a JVM's structures from the tables that it exports for debuggers.

use c2c_names_wire::Reason;
use rustc_hash::FxHashMap;

use crate::memory::ProcessMemory;

/// The tables say where fields are, but not how they are encoded, which any release may change.
const KNOWN_RELEASES: [i32; 4] = [11, 17, 21, 25];
const MAX_ENTRIES: u64 = 4096;
const FLAGS: [&str; 5] = [
    "UseCompressedOops",
    "UseCompressedClassPointers",
    "UseCompactObjectHeaders",
    "UseObjectMonitorTable",
    "DebugNonSafepoints",
];

/// The release of a JVM, the offsets and sizes of its C++ structures, and some of its flags.
pub struct VmStructs {
    pub release: i32,
    /// A key `Type::field` has the field's offset, or its address if it is static. A key `Type` has
    /// the type's size.
    places: FxHashMap<String, u64>,
    flags: Vec<String>,
}

impl VmStructs {
    /// Reads the tables. `symbol` gives the address of a symbol that the JVM exports.
    pub fn read(
        memory: &ProcessMemory,
        symbol: &dyn Fn(&str) -> Option<u64>,
    ) -> Result<Self, Reason> {
        symbol("gHotSpotVMStructs").ok_or("this JVM is not HotSpot")?;
        let layout = Self::from_tables(memory, symbol).ok_or("the JVM's tables cannot be read")?;
        if !KNOWN_RELEASES.contains(&layout.release) {
            let known = KNOWN_RELEASES.map(|release| release.to_string()).join(", ");
            return Err(format!("only JDK {known} are read, and this is {}", layout.release).into());
        }
        Ok(layout)
    }

    /// Looks up the first of several names that this release has.
    pub fn first(&self, names: &[&str]) -> Option<u64> {
        names.iter().find_map(|name| self.get(name))
    }

    pub fn get(&self, name: &str) -> Option<u64> {
        self.places.get(name).copied()
    }

    pub fn is_on(&self, flag: &str) -> bool {
        self.flags.iter().any(|it| it == flag)
    }

    fn from_tables(memory: &ProcessMemory, symbol: &dyn Fn(&str) -> Option<u64>) -> Option<Self> {
        let value = |name: &str| memory.number(symbol(&format!("gHotSpotVM{name}"))?, 8);
        let entries = |table: &str| {
            let start = value(&format!("{table}s"))?;
            let stride = value(&format!("{table}EntryArrayStride"))?;
            let name = value(&format!("{table}EntryTypeNameOffset"))?;
            let all = (0..MAX_ENTRIES).map(move |it| start.wrapping_add(it.wrapping_mul(stride)));
            Some(all.map_while(move |it| Some((it, memory.c_text(it.wrapping_add(name))?))))
        };
        let column = |name: &str| value(&format!("StructEntry{name}Offset"));
        let (field, is_static) = (column("FieldName")?, column("IsStatic")?);
        let (offset, address) = (column("Offset")?, column("Address")?);
        let mut places = FxHashMap::default();
        for (entry, owner) in entries("Struct")? {
            let at = |column: u64| entry.wrapping_add(column);
            let place = if memory.int(at(is_static))? == 0 { offset } else { address };
            let place = memory.number(at(place), 8).filter(|place| *place < 1 << 56)?;
            places.insert(format!("{owner}::{}", memory.c_text(at(field))?), place);
        }
        let size = value("TypeEntrySizeOffset")?;
        for (entry, name) in entries("Type")? {
            places.insert(name, memory.number(entry.wrapping_add(size), 4)?);
        }
        let release = memory.int(*places.get("Abstract_VM_Version::_vm_major_version")?)?;
        let mut layout = Self { release, places, flags: Vec::new() };
        if KNOWN_RELEASES.contains(&release) {
            layout.flags = layout.flags_that_are_on(memory)?;
        }
        Some(layout)
    }

    fn flags_that_are_on(&self, memory: &ProcessMemory) -> Option<Vec<String>> {
        let start = memory.pointer(self.get("JVMFlag::flags")?)?;
        let count =
            memory.number(self.get("JVMFlag::numFlags")?, 8).filter(|it| *it < MAX_ENTRIES)?;
        let (size, name) = (self.get("JVMFlag")?, self.get("JVMFlag::_name")?);
        let address = self.get("JVMFlag::_addr")?;
        let flags = (0..count).map(|index| start + index * size).filter_map(|flag| {
            let name = memory.c_text(flag + name).filter(|name| FLAGS.contains(&&**name))?;
            Some((name, memory.byte(memory.pointer(flag + address)?)?))
        });
        Some(flags.filter(|(_, value)| *value == 1).map(|(name, _)| name).collect())
    }
}
