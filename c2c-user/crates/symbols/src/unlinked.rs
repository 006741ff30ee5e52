//! Keeps blazesym to the files that we chose.
//!
//! It follows a file's links to other debug files by itself, and gives up on the file if it finds
//! one that the sandbox does not let it open. So it gets a copy whose links are cut, or lead to a
//! descriptor of ours.

use std::fs::File;
use std::io::{self, Write};
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

use c2c_names_wire::path_of;
use nix::sys::memfd::{MFdFlags, memfd_create};
use object::elf::SectionHeader64;
use object::{LittleEndian, Object, ObjectSection};

use crate::elf::Elf;

type SectionHeader = SectionHeader64<LittleEndian>;

const SUPPLEMENT_LINK: &str = ".gnu_debugaltlink";
const LINKS: [&str; 3] = [".gnu_debuglink", SUPPLEMENT_LINK, ".debug_sup"];
const MAX_COPY_BYTES: usize = 1 << 30;

pub fn unlinked(elf: &Elf, supplement: Option<&Elf>) -> io::Result<File> {
    let is_link = |name: &str| LINKS.contains(&name) || name == ".zdebug_sup";
    let links: Vec<_> =
        elf.parsed.sections().filter(|section| section.name().is_ok_and(is_link)).collect();
    if links.is_empty() {
        return elf.file().try_clone();
    }
    let bytes = elf.parsed.data();
    if bytes.len() > MAX_COPY_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut copy = File::from(memfd_create("debug information", MFdFlags::MFD_CLOEXEC)?);
    copy.write_all(bytes)?;
    let new_link = supplement.map(|it| {
        let path = path_of(it.file()).into_os_string();
        [path.as_encoded_bytes(), b"\0", it.build_id().unwrap_or_default()].concat()
    });
    let appended = new_link.unwrap_or_default();
    copy.write_all(&appended)?;
    for link in links {
        let header = elf.parsed.elf_header().e_shoff.get(LittleEndian)
            + (link.index().0 * size_of::<SectionHeader>()) as u64;
        let set = |field: usize, value: &[u8]| copy.write_all_at(value, header + field as u64);
        if link.name() == Ok(SUPPLEMENT_LINK) && supplement.is_some() {
            set(offset_of!(SectionHeader, sh_offset), &bytes.len().to_le_bytes())?;
            set(offset_of!(SectionHeader, sh_size), &appended.len().to_le_bytes())?;
        } else {
            set(offset_of!(SectionHeader, sh_name), &[0; 4])?;
        }
    }
    Ok(copy)
}
