//! Maps an ELF file, and reads its sections, segments and relocations.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::time::SystemTime;

use blazesym::Mmap;
use c2c_names_wire::{Credentials, path_of};
use object::elf::{
    PF_X, PT_LOAD, R_AARCH64_GLOB_DAT, R_AARCH64_JUMP_SLOT, R_AARCH64_RELATIVE, R_X86_64_GLOB_DAT,
    R_X86_64_JUMP_SLOT, R_X86_64_RELATIVE,
};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, Relocation,
    RelocationFlags, RelocationTarget,
};
use rustc_hash::FxHashMap;

/// These relocations put a symbol's address in the global offset table.
const SYMBOL_RELOCATIONS: [u32; 4] =
    [R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT, R_AARCH64_GLOB_DAT, R_AARCH64_JUMP_SLOT];

/// The headers of a 64-bit little-endian ELF file, as the `object` crate parses them.
pub type Parsed<'a> = ElfFile64<'a, LittleEndian>;

/// A mapped file that may turn out to be the wrong one. [`Self::keep`] makes it an [`Elf`].
pub struct ElfCandidate {
    file: File,
    map: Mmap,
    stamp: (u64, SystemTime),
}

impl ElfCandidate {
    pub fn new(file: File) -> io::Result<Self> {
        let stamp = stamp(&file)?;
        let map = Mmap::builder().open(path_of(&file)).map_err(io::Error::other)?;
        Ok(Self { file, map, stamp })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.map
    }

    pub fn parse(&self) -> io::Result<Parsed<'_>> {
        Parsed::parse(self.bytes())
            .map_err(|_| io::Error::other("damaged, or not a 64-bit ELF file"))
    }

    /// Returns whether the file has this build id. perf pads a short id with zeros to 20 bytes, and
    /// cuts a long one, so only 20 bytes are compared.
    pub fn has_build_id(&self, wanted: &[u8]) -> bool {
        let id = self.parse().ok().and_then(|parsed| parsed.build_id().ok()?);
        id.is_some_and(|id| same_build(id, wanted))
    }

    pub fn keep(self) -> io::Result<Elf> {
        self.parse()?;
        let mapped = leak(self);
        Ok(Elf { parsed: mapped.parse()?, mapped, slots: OnceCell::new() })
    }
}

pub fn same_build(one: &[u8], other: &[u8]) -> bool {
    (0..20).all(|at| one.get(at).unwrap_or(&0) == other.get(at).unwrap_or(&0))
}

fn stamp(file: &File) -> io::Result<(u64, SystemTime)> {
    let metadata = file.metadata()?;
    Ok((metadata.len(), metadata.modified()?))
}

/// A parsed ELF file, which stays mapped for as long as the parser runs.
pub struct Elf {
    mapped: &'static ElfCandidate,
    pub parsed: Parsed<'static>,
    slots: OnceCell<FxHashMap<u64, LinkTarget>>,
}

/// What a relocated pointer or a call leads to: an address in the same file, or an imported symbol.
#[derive(Clone, Copy, PartialEq)]
pub enum LinkTarget {
    Own(u64),
    Imported(&'static [u8]),
}

impl Elf {
    pub fn file(&self) -> &File {
        &self.mapped.file
    }

    pub fn owner(&self) -> Option<Credentials> {
        self.file().metadata().ok().as_ref().map(Credentials::of)
    }

    pub fn changed(&self) -> bool {
        stamp(self.file()).ok() != Some(self.mapped.stamp)
    }

    pub fn modified(&self) -> SystemTime {
        self.mapped.stamp.1
    }

    pub fn build_id(&self) -> Option<&'static [u8]> {
        self.parsed.build_id().ok()?
    }

    pub fn has(&self, section: &str) -> bool {
        has(&self.parsed, section)
    }

    /// Returns a section's bytes, decompressed. They are empty if it is absent or damaged.
    pub fn section(&self, name: &str) -> &'static [u8] {
        match self.parsed.section_by_name(name).and_then(|it| it.uncompressed_data().ok()) {
            Some(Cow::Borrowed(bytes)) => bytes,
            Some(Cow::Owned(bytes)) => bytes.leak(),
            None => &[],
        }
    }

    /// Returns the address of a file offset within the pages of an executable segment.
    pub fn code_address(&self, offset: u64, page_bytes: u64) -> Option<u64> {
        let mut code = self.segments().filter(|segment| segment.p_flags(LittleEndian) & PF_X != 0);
        code.find_map(|segment| {
            let (start, size) = segment.file_range(LittleEndian);
            // A recording does not give the size of a page, and the segment allows for the largest.
            let page_bytes = page_bytes.max(segment.p_align(LittleEndian));
            let pages = start - start.checked_rem(page_bytes)?..start.checked_add(size)?;
            let address = segment.p_vaddr(LittleEndian).wrapping_add(offset).wrapping_sub(start);
            pages.contains(&offset).then_some(address)
        })
    }

    pub fn architecture(&self) -> Option<&'static dyn c2c_isa::Architecture> {
        c2c_isa::of_elf_machine(self.parsed.elf_header().e_machine.get(LittleEndian))
    }

    /// Returns the file's bytes from an address to the end of its segment.
    pub fn bytes_at(&self, address: u64) -> Option<&'static [u8]> {
        self.segments().find_map(|segment| {
            let skip = usize::try_from(address.checked_sub(segment.p_vaddr(LittleEndian))?).ok()?;
            let bytes = segment.data(LittleEndian, self.parsed.data()).ok()?;
            bytes.get(skip..).filter(|rest| !rest.is_empty())
        })
    }

    /// Returns whether any of these bytes are part of the loaded image, `.bss` included.
    pub fn covers(&self, address: u64, bytes: u64) -> bool {
        self.extents().any(|it| it.start < address.saturating_add(bytes) && address < it.end)
    }

    /// Returns the address at which the loaded image ends.
    pub fn end(&self) -> u64 {
        self.extents().map(|it| it.end).max().unwrap_or(0)
    }

    fn extents(&self) -> impl Iterator<Item = Range<u64>> {
        let placed = self.segments().map(|it| (it.p_vaddr(LittleEndian), it.p_memsz(LittleEndian)));
        placed.map(|(start, bytes)| start..start.saturating_add(bytes))
    }

    /// Returns a section's address and bytes. They are empty if it is absent, or if the file has no
    /// contents for it.
    pub fn placed_section(&self, name: &str) -> (u64, &'static [u8]) {
        let section = self.parsed.section_by_name(name);
        section.and_then(|it| Some((it.address(), it.data().ok()?))).unwrap_or_default()
    }

    /// Returns the pointer that the dynamic loader leaves at an address, as if it loaded the file
    /// where it was linked.
    pub fn pointer_at(&self, address: u64) -> Option<u64> {
        match self.slots().get(&address) {
            Some(LinkTarget::Own(target)) => Some(*target),
            _ => Some(u64::from_le_bytes(*self.bytes_at(address)?.first_chunk()?)),
        }
    }

    /// Returns the addresses in a section that hold a pointer to `target`.
    pub fn pointers_to(&self, target: u64, section: &str) -> impl Iterator<Item = u64> + use<'_> {
        let (start, bytes) = self.placed_section(section);
        let words = (0..bytes.len() as u64 / 8).map(move |index| start.wrapping_add(8 * index));
        words.filter(move |address| self.pointer_at(*address) == Some(target))
    }

    /// Returns what the dynamic loader puts in a slot of the global offset table.
    pub fn table_slot(&self, address: u64) -> Option<LinkTarget> {
        let holds = |name| {
            let table = self.parsed.section_by_name(name);
            table.is_some_and(|it| address.wrapping_sub(it.address()) < it.size())
        };
        self.slots().get(&address).copied().filter(|_| holds(".got") || holds(".got.plt"))
    }

    /// Returns the addresses of the exported symbols of a name. There are several if it has several
    /// versions.
    pub fn exported(&self, name: &[u8]) -> impl Iterator<Item = u64> {
        let symbols = self.parsed.dynamic_symbols();
        let named = symbols.filter(move |it| it.is_definition() && it.name_bytes() == Ok(name));
        named.map(|symbol| symbol.address())
    }

    fn slots(&self) -> &FxHashMap<u64, LinkTarget> {
        let slot = |relocation: Relocation| {
            let RelocationFlags::Elf { r_type } = relocation.flags() else { return None };
            if matches!(r_type, R_X86_64_RELATIVE | R_AARCH64_RELATIVE) {
                return Some(LinkTarget::Own(relocation.addend().cast_unsigned()));
            }
            let RelocationTarget::Symbol(index) = relocation.target() else { return None };
            SYMBOL_RELOCATIONS.contains(&r_type).then_some(())?;
            let symbol = self.parsed.dynamic_symbol_table()?.symbol_by_index(index).ok()?;
            Some(match symbol.is_definition() {
                true => LinkTarget::Own(symbol.address()),
                false => LinkTarget::Imported(symbol.name_bytes().ok()?),
            })
        };
        self.slots.get_or_init(|| {
            let relocations = self.parsed.dynamic_relocations().into_iter().flatten();
            relocations.filter_map(|(address, it)| Some((address, slot(it)?))).collect()
        })
    }

    fn segments(&self) -> impl Iterator<Item = &object::elf::ProgramHeader64<LittleEndian>> {
        self.parsed.elf_program_headers().iter().filter(|it| it.p_type(LittleEndian) == PT_LOAD)
    }
}

pub fn has(parsed: &Parsed<'_>, section: &str) -> bool {
    parsed.section_by_name(section).is_some_and(|section| section.file_range().is_some())
}

pub fn has_dwarf(parsed: &Parsed<'_>) -> bool {
    has(parsed, ".debug_info") || has(parsed, ".zdebug_info")
}

pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
