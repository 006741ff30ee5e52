//! One ELF file, mapped.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use blazesym::Mmap;
use object::elf::{ELFMAG, PF_X, PT_LOAD, R_X86_64_GLOB_DAT, R_X86_64_RELATIVE};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationFlags,
    RelocationTarget,
};

use super::rights::path_of;

pub type Parsed<'a> = ElfFile64<'a, LittleEndian>;

/// A file that may turn out to be the wrong one.
pub struct Candidate {
    file: File,
    map: Mmap,
    stamp: (u64, SystemTime),
}

impl Candidate {
    pub fn new(file: File) -> io::Result<Self> {
        let mut magic = [0; 4];
        if file.read_exact_at(&mut magic, 0).is_err() || magic != ELFMAG {
            return Err(io::Error::other("not an ELF file"));
        }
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

    /// perf pads a short build id with zeros to 20 bytes, and cuts a long one.
    pub fn has_build_id(&self, wanted: &[u8]) -> bool {
        let id = self.parse().ok().and_then(|parsed| parsed.build_id().ok()?);
        id.is_some_and(|id| same_build(id, wanted))
    }

    pub fn keep(self) -> io::Result<Elf> {
        self.parse()?;
        let mapped = super::leak(self);
        Ok(Elf { parsed: mapped.parse()?, mapped })
    }
}

pub fn same_build(one: &[u8], other: &[u8]) -> bool {
    (0..20).all(|at| one.get(at).unwrap_or(&0) == other.get(at).unwrap_or(&0))
}

fn stamp(file: &File) -> io::Result<(u64, SystemTime)> {
    let metadata = file.metadata()?;
    Ok((metadata.len(), metadata.modified()?))
}

pub struct Elf {
    mapped: &'static Candidate,
    pub parsed: Parsed<'static>,
}

impl Elf {
    pub fn file(&self) -> &File {
        &self.mapped.file
    }

    pub fn changed(&self) -> bool {
        stamp(self.file()).ok() != Some(self.mapped.stamp)
    }

    pub fn build_id(&self) -> Option<&'static [u8]> {
        self.parsed.build_id().ok()?
    }

    pub fn has(&self, section: &str) -> bool {
        has(&self.parsed, section)
    }

    /// Decompressed. Empty if it is absent or damaged.
    pub fn section(&self, name: &str) -> &'static [u8] {
        match self.parsed.section_by_name(name).and_then(|section| section.uncompressed_data().ok())
        {
            Some(Cow::Borrowed(bytes)) => bytes,
            Some(Cow::Owned(bytes)) => bytes.leak(),
            None => &[],
        }
    }

    /// The address of a file offset within the pages of an executable segment.
    pub fn code_address(&self, offset: u64, page_bytes: u64) -> Option<u64> {
        let mut code = self.segments().filter(|segment| segment.p_flags(LittleEndian) & PF_X != 0);
        code.find_map(|segment| {
            let (start, size) = segment.file_range(LittleEndian);
            let inside = (start - start.checked_rem(page_bytes)?..start.checked_add(size)?)
                .contains(&offset);
            inside.then(|| segment.p_vaddr(LittleEndian).wrapping_add(offset).wrapping_sub(start))
        })
    }

    pub fn architecture(&self) -> Option<&'static dyn c2c_isa::Architecture> {
        c2c_isa::of_elf_machine(self.parsed.elf_header().e_machine.get(LittleEndian))
    }

    /// The file's bytes from an address to the end of its segment.
    pub fn bytes_at(&self, address: u64) -> Option<&'static [u8]> {
        self.segments().find_map(|segment| {
            let skip = usize::try_from(address.checked_sub(segment.p_vaddr(LittleEndian))?).ok()?;
            let bytes = segment.data(LittleEndian, self.parsed.data()).ok()?;
            bytes.get(skip..).filter(|rest| !rest.is_empty())
        })
    }

    /// Whether any of these bytes are part of the loaded image, `.bss` included.
    pub fn covers(&self, address: u64, bytes: u64) -> bool {
        self.segments().any(|segment| {
            let start = segment.p_vaddr(LittleEndian);
            start < address.saturating_add(bytes)
                && address < start.saturating_add(segment.p_memsz(LittleEndian))
        })
    }

    /// The slots of the global offset table that lead within this file, and where they lead.
    pub fn offset_table(&self) -> impl Iterator<Item = (u64, u64)> {
        let table = self
            .parsed
            .section_by_name(".got")
            .map_or(0..0, |got| got.address()..got.address().saturating_add(got.size()));
        let relocations = self.parsed.dynamic_relocations().into_iter().flatten();
        relocations.filter(move |(slot, _)| table.contains(slot)).filter_map(
            |(slot, relocation)| match (relocation.flags(), relocation.target()) {
                (RelocationFlags::Elf { r_type: R_X86_64_RELATIVE }, _) => {
                    Some((slot, relocation.addend().cast_unsigned()))
                }
                (
                    RelocationFlags::Elf { r_type: R_X86_64_GLOB_DAT },
                    RelocationTarget::Symbol(index),
                ) => {
                    let symbol = self.parsed.dynamic_symbol_table()?.symbol_by_index(index).ok()?;
                    symbol.is_definition().then(|| (slot, symbol.address()))
                }
                _ => None,
            },
        )
    }

    fn segments(&self) -> impl Iterator<Item = &object::elf::ProgramHeader64<LittleEndian>> {
        self.parsed
            .elf_program_headers()
            .iter()
            .filter(|segment| segment.p_type(LittleEndian) == PT_LOAD)
    }
}

pub fn has(parsed: &Parsed<'_>, section: &str) -> bool {
    parsed.section_by_name(section).is_some_and(|section| section.file_range().is_some())
}

pub fn has_dwarf(parsed: &Parsed<'_>) -> bool {
    has(parsed, ".debug_info") || has(parsed, ".zdebug_info")
}
