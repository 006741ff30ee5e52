//! Reads `.gopclntab`, the table that a Go program keeps for its own tracebacks however it is
//! stripped. It has the functions, their lines, the calls inlined into them and the sizes of their
//! frames.

use std::ops::Range;

use c2c_isa::Conventions;
use c2c_names_wire::{FrameBase, FrameRule, Reason};
use c2c_symbols::{Elf, Runtime, SourceFrame};

const SECTIONS: [&str; 2] = [".gopclntab", ".data.rel.ro.gopclntab"];
/// An external linker merges the table into this section.
const MERGED: &str = ".data.rel.ro";
const MODULE_SECTIONS: [&str; 3] = [".go.module", ".noptrdata", ".data"];
/// These are indexes of words in the runtime's `moduledata`.
const MODULE_FIRST_PC: u64 = 20;
const MODULE_TEXT: u64 = 22;
/// One of these words is `gofunc`, from which the offsets of functions' data count. Releases move
/// it without changing the table's format.
const MODULE_DATA: Range<u64> = 32..64;
/// To find that word, the first number of functions with inlined calls is sampled from among the
/// second number of functions.
const SAMPLED_FUNCTIONS: (usize, usize) = (32, 4096);
const MAX_INLINED: usize = 64;
const MAX_STEPS: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 4096;

const DAMAGED: &str = "its Go table (.gopclntab) is damaged";

/// The parts of the table's format that differ between Go's releases.
#[derive(Clone, Copy)]
struct TableFormat {
    magic: u32,
    /// The size of a function's entry, up to its variable part.
    entry_bytes: usize,
    /// The size of an inlined call's entry. The next two fields say where it has its name and its
    /// caller's address.
    call_bytes: usize,
    name_at: usize,
    parent_at: usize,
}

const FORMATS: [TableFormat; 2] = [
    // This is the format of Go 1.18 and 1.19.
    TableFormat { magic: 0xffff_fff0, entry_bytes: 40, call_bytes: 20, name_at: 12, parent_at: 16 },
    // This is the format of Go 1.20 and later.
    TableFormat { magic: 0xffff_fff1, entry_bytes: 44, call_bytes: 16, name_at: 4, parent_at: 8 },
];

/// The function table of a Go program, which names and unwinds its code without DWARF.
pub struct GoTable {
    format: TableFormat,
    isa: Option<&'static Conventions>,
    /// The unit, in bytes, of the code offsets in the tables of values.
    quantum: u64,
    count: usize,
    text: u64,
    names: &'static [u8],
    units: &'static [u8],
    files: &'static [u8],
    values: &'static [u8],
    functions: &'static [u8],
    /// The bytes that hold the trees of inlined calls.
    data: &'static [u8],
}

struct GoFunction {
    code: Range<u64>,
    entry: &'static [u8],
}

/// The offset of each field in a function's entry.
#[derive(Clone, Copy)]
enum EntryField {
    Name = 4,
    FrameSizes = 16,
    Files = 20,
    Lines = 24,
    ValueTables = 28,
    Unit = 32,
}

/// These say which of a function's tables of values, and which of its data, are about inlined
/// calls.
const INLINED_INDEXES: usize = 2;
const INLINED_CALLS: usize = 3;

impl GoTable {
    pub fn of(elf: &Elf) -> Result<Self, &'static str> {
        let (address, table) = find(elf)
            .ok_or("it has no Go table (.gopclntab) in the format of Go 1.18 or a later one")?;
        let mut module = MODULE_SECTIONS.iter().flat_map(|name| elf.pointers_to(address, name));
        module.find_map(|module| Self::new(elf, table, module)).ok_or(DAMAGED)
    }

    /// Reads the table's header. `module` is the address of what may be the runtime's `moduledata`.
    fn new(elf: &Elf, table: &'static [u8], module: u64) -> Option<Self> {
        let module = |word: u64| elf.pointer_at(module.checked_add(8 * word)?);
        let format = format_of(table)?;
        let word =
            |index: usize| usize::try_from(u64::from_le_bytes(array(table, 8 * index)?)).ok();
        let part = |index| table.get(word(index)?..);
        let before = |index| table.get(word(index)?..word(index + 1)?);
        let table = Self {
            format,
            isa: elf.architecture().map(|it| it.conventions()),
            quantum: (*table.get(6)?).into(),
            count: word(1)?,
            text: module(MODULE_TEXT)?,
            names: before(4)?,
            units: before(5)?,
            files: before(6)?,
            values: before(7)?,
            functions: part(8)?,
            data: &[],
        };
        (table.start_of(0) == module(MODULE_FIRST_PC)).then_some(())?;
        let candidates = MODULE_DATA.filter_map(|word| elf.bytes_at(module(word)?));
        Some(Self { data: table.find_data(candidates).unwrap_or_default(), ..table })
    }

    /// Returns the candidate in which most of the sampled functions have a first inlined call that
    /// makes sense: it has a name, and the function itself makes it.
    fn find_data(&self, candidates: impl Iterator<Item = &'static [u8]>) -> Option<&'static [u8]> {
        let (wanted, among) = SAMPLED_FUNCTIONS;
        let functions =
            (0..self.count.min(among)).filter_map(|it| self.function(self.start_of(it)?));
        let sampled =
            Vec::from_iter(functions.filter(|it| self.calls_at(it).is_some()).take(wanted));
        let score = |data| {
            let table = Self { data, ..*self };
            let makes_sense = |function: &&GoFunction| {
                table.inlined_call(function, 0).is_some_and(|(name, parent)| {
                    let call = function.code.start.wrapping_add(parent as u64);
                    (name > 0 && text(self.names, name).is_some())
                        && function.code.contains(&call)
                        && self.inlined_index(function, call).is_none()
                })
            };
            (sampled.iter().filter(makes_sense).count(), data)
        };
        let (sound, data) = candidates.map(score).max_by_key(|(sound, _)| *sound)?;
        (2 * sound > sampled.len()).then_some(data)
    }

    /// Returns the function, and then the calls inlined into it. Returns `None` if the table is
    /// damaged there.
    fn try_frames(&self, address: u64) -> Option<Vec<SourceFrame>> {
        let function = self.function(address)?;
        let (mut frames, mut address) = (Vec::new(), address);
        for _ in 0..MAX_INLINED {
            let (name, parent) = match self.inlined_index(&function, address) {
                Some(index) => self.inlined_call(&function, index).map(|(a, b)| (a, Some(b)))?,
                None => (function.get(EntryField::Name)?, None),
            };
            frames.insert(0, self.frame(&function, name, address)?);
            let Some(parent) = parent else { return Some(frames) };
            address = function.code.start.checked_add(parent as u64)?;
            function.code.contains(&address).then_some(())?;
        }
        None
    }

    fn frame(&self, function: &GoFunction, name: usize, address: u64) -> Option<SourceFrame> {
        let value = |member| self.value(function, function.get(member)?, address);
        let file = || {
            let index = function.get(EntryField::Unit)?.checked_add(value(EntryField::Files)?)?;
            text(self.files, number(self.units, index.checked_mul(4)?)?)
        };
        let line = value(EntryField::Lines).and_then(|line| line.try_into().ok());
        let path = file().map(Into::into);
        Some(SourceFrame { function: text(self.names, name)?.into(), path, line })
    }

    fn inlined_index(&self, function: &GoFunction, address: u64) -> Option<usize> {
        (function.get(EntryField::ValueTables)? > INLINED_INDEXES).then_some(())?;
        let table = number(function.entry, self.format.entry_bytes + 4 * INLINED_INDEXES)?;
        self.value(function, table, address)
    }

    /// Returns the offset of an inlined call's name, and the offset of an instruction that has the
    /// call's own line.
    fn inlined_call(&self, function: &GoFunction, index: usize) -> Option<(usize, usize)> {
        let TableFormat { call_bytes, name_at, parent_at, .. } = self.format;
        let call = self.data.get(self.calls_at(function)? + index * call_bytes..)?;
        number(call, name_at).zip(number(call, parent_at))
    }

    /// Returns the offset in `data` of a function's inlined calls, if it has any.
    fn calls_at(&self, function: &GoFunction) -> Option<usize> {
        let entry_bytes = self.format.entry_bytes;
        (usize::from(*function.entry.get(entry_bytes - 1)?) > INLINED_CALLS).then_some(())?;
        let at = entry_bytes + 4 * (function.get(EntryField::ValueTables)? + INLINED_CALLS);
        number(function.entry, at).filter(|offset| *offset != u32::MAX as usize)
    }

    fn function(&self, address: u64) -> Option<GoFunction> {
        let (pairs, _) = self.functions.as_chunks::<8>();
        let offset = usize::try_from(address.checked_sub(self.text)?).ok()?;
        let after = pairs.get(..self.count)?.partition_point(|it| number(it, 0) <= Some(offset));
        let index = after.checked_sub(1)?;
        let code = self.start_of(index)?..self.start_of(after)?;
        let entry = self.functions.get(number(self.functions, 8 * index + 4)?..)?;
        let agrees = number(entry, 0) == number(self.functions, 8 * index);
        (agrees && code.contains(&address)).then_some(GoFunction { code, entry })
    }

    fn start_of(&self, index: usize) -> Option<u64> {
        self.text.checked_add(number(self.functions, 8 * index)? as u64)
    }

    /// Looks up an address in a table of values. The table is pairs of varints: a signed change of
    /// the value, and how much code the new value holds for. A negative value means that there is
    /// none.
    fn value(&self, function: &GoFunction, table: usize, address: u64) -> Option<usize> {
        let mut rest = self.values.get(table..).filter(|_| table > 0)?;
        let (mut value, mut end) = (-1_i64, function.code.start);
        for step in 0..MAX_STEPS {
            let change = varint(&mut rest).filter(|change| *change != 0 || step == 0)?;
            value += i64::from(change >> 1) ^ -i64::from(change & 1);
            end = end.checked_add(u64::from(varint(&mut rest)?) * self.quantum)?;
            if address < end {
                return value.try_into().ok();
            }
        }
        None
    }
}

impl Runtime for GoTable {
    /// Leaves out the C code of a program that uses cgo, which is not in the table.
    fn covers(&self, address: u64) -> bool {
        let end = self.count.checked_mul(8).and_then(|_| self.start_of(self.count));
        self.text <= address && end.is_none_or(|end| address < end)
    }

    fn function_at(&self, address: u64) -> Option<Range<u64>> {
        self.function(address).map(|function| function.code)
    }

    fn frame_rule(&self, address: u64) -> Option<FrameRule> {
        let (function, isa) = (self.function(address)?, self.isa?);
        let size = self.value(&function, function.get(EntryField::FrameSizes)?, address)?;
        let size = i64::try_from(size).ok()? + isa.return_address_bytes;
        let return_at = match isa.link_register {
            // Go saves the link register at the bottom of a frame.
            Some(_) => (size > 0).then_some(-size),
            None => Some(-isa.return_address_bytes),
        };
        Some(FrameRule { base: FrameBase::StackPointer, size, return_at, frame_pointer_at: None })
    }

    fn frames(&self, address: u64) -> Result<Vec<SourceFrame>, Reason> {
        self.try_frames(address).ok_or_else(|| DAMAGED.into())
    }
}

impl GoFunction {
    fn get(&self, member: EntryField) -> Option<usize> {
        number(self.entry, member as usize)
    }
}

fn find(elf: &Elf) -> Option<(u64, &'static [u8])> {
    let own = SECTIONS.map(|name| elf.placed_section(name));
    let (start, merged) = elf.placed_section(MERGED);
    let within =
        (0..merged.len()).step_by(8).map(|at| (start.wrapping_add(at as u64), &merged[at..]));
    own.into_iter().chain(within).find(|(_, table)| format_of(table).is_some())
}

fn format_of(table: &[u8]) -> Option<TableFormat> {
    let [magic @ .., 0, 0, 1 | 2 | 4, 8] = array::<8>(table, 0)? else { return None };
    FORMATS.into_iter().find(|format| format.magic == u32::from_le_bytes(magic))
}

fn array<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

fn number(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(array(bytes, at)?) as usize)
}

fn varint(bytes: &mut &[u8]) -> Option<u32> {
    let mut reader = gimli::EndianSlice::new(bytes, gimli::LittleEndian);
    let number = gimli::leb128::read::unsigned(&mut reader).ok()?;
    *bytes = reader.slice();
    number.try_into().ok()
}

/// Returns the string at an offset. An offset into the middle of a string is taken for damage.
fn text(names: &'static [u8], at: usize) -> Option<&'static str> {
    let (before, rest) = names.split_at_checked(at)?;
    let name =
        std::ffi::CStr::from_bytes_until_nul(&rest[..rest.len().min(MAX_NAME_BYTES)]).ok()?;
    name.to_str().ok().filter(|name| !name.is_empty() && before.last().is_none_or(|it| *it == 0))
}
