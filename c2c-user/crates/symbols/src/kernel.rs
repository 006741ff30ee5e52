//! Reads the kernel's names from a vmlinux of the same build, or else from kallsyms.

use std::io::Read;
use std::path::Path;

use c2c_model::{Address, CodeName, KernelAnchor, RunOrigin, Text};
use c2c_names_wire::{ChildSetup, FileAccess, FileRequest, FsView, KernelFile, Reason};
use hex::encode as hex;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;
use object::{LittleEndian, Object, ObjectSymbol};

use crate::binary::BinaryRef;
use crate::elf::{ElfCandidate, leak, same_build};
use crate::search::{FileSearch, build_id_paths};
use crate::source_frame::by_symbol;
use crate::symbols::{Symbol, Symbols};

const MAX_KALLSYMS_BYTES: u64 = 256 << 20;
/// kallsyms has no sizes: a symbol ends at the next one, unless that is this far away.
const MAX_SYMBOL_BYTES: u64 = 4 << 20;

/// The kernel's vmlinux and its kallsyms, as far as either could be found and trusted.
pub struct KernelSymbols {
    /// The binary, and what to add to a running address to get the file's address.
    vmlinux: Option<(BinaryRef, u64)>,
    kallsyms: Result<(Symbols, u64), Reason>,
}

impl KernelSymbols {
    pub fn load(setup: &ChildSetup, search: &FileSearch, notes: &mut Vec<Text>) -> Self {
        let files = &search.files;
        let running = running_build_id(files);
        let own = || files.open(FileRequest::Kernel(KernelFile::Kallsyms)).ok();
        let (id, anchor, kallsyms);
        if let RunOrigin::Recording { kernel_build_id, kernel_anchor } = &setup.origin {
            (id, anchor) = (kernel_build_id.clone().map(|id| id.0), kernel_anchor.clone());
            kallsyms = id.as_ref().zip(anchor.as_ref()).and_then(|(id, anchor)| {
                // perf's cached copy may be from another boot of the same build.
                let paths = build_id_paths(id, &["/kallsyms"]);
                let same = running.as_ref().is_some_and(|running| same_build(running, id));
                let own = same.then(own).flatten().map(|file| read(file, Modules::Without));
                let own = own.filter(|symbols| shift(symbols, anchor) == Some(0));
                let cached = search.in_dirs(&paths).map(|file| read(file, Modules::Without));
                own.into_iter().chain(cached).find_map(|it| shift(&it, anchor).map(|by| (it, by)))
            });
        } else if !setup.origin.is_live() {
            (id, anchor, kallsyms) = (None, None, None);
        } else {
            let symbols = own().map(|file| read(file, Modules::With)).unwrap_or_default();
            id = running;
            let start = symbols.address_of("_stext").map(Address);
            anchor = start.map(|address| KernelAnchor { symbol: "_stext".into(), address });
            kallsyms = anchor.is_some().then_some((symbols, 0));
        }
        let kallsyms = kallsyms.ok_or_else(|| match (&setup.origin, &id) {
            (RunOrigin::Journal { .. }, _) => "the journal lacks them, and the kernel moves at each boot; let the run end by itself, or by Ctrl-C".into(),
            (RunOrigin::Live, _) => "/proc/kallsyms hides its addresses; run as root, with kernel.kptr_restrict below 2".into(),
            (_, Some(id)) => format!("the recorded kernel (build id {}) cannot be shown to be the one running here; pass its vmlinux with -k", hex(id)).into(),
            (_, None) => "the recording has no build id for its kernel; record with --buildid-all".into(),
        });
        let vmlinux = vmlinux(setup, search, id.as_deref(), anchor.as_ref());
        let vmlinux = vmlinux.map_err(|why| notes.push(why)).unwrap_or_default();
        if let (None, Err(why)) = (&vmlinux, &kallsyms) {
            notes.push(format!("No kernel names: {why}.").into());
        }
        Self { vmlinux, kallsyms }
    }

    pub fn in_vmlinux(&self, address: Address) -> Result<(BinaryRef, u64), Reason> {
        let absent = "kernel types need its debug information; pass its vmlinux with -k";
        let (binary, shift) = self.vmlinux.ok_or(absent)?;
        let address = address.plus(shift).0;
        let outside = || "the address is outside vmlinux, and modules' types are not read".into();
        binary.elf.covers(address, 1).then_some((binary, address)).ok_or_else(outside)
    }

    /// Returns the kernel's symbols, with what to add to a running address to get theirs.
    pub fn symbols(&self) -> Result<(&Symbols, u64), Reason> {
        self.kallsyms.as_ref().map(|(symbols, shift)| (symbols, *shift)).map_err(Text::clone)
    }

    pub fn function(&self, address: Address) -> Result<CodeName, Reason> {
        let (symbols, shift) = self.symbols()?;
        let symbol = symbols.covering(address.plus(shift).0).find(|symbol| symbol.is_code);
        let symbol = symbol.ok_or("kallsyms does not list this code")?;
        Ok(by_symbol(&String::from_utf8_lossy(symbol.name)))
    }
}

fn vmlinux(
    setup: &ChildSetup,
    search: &FileSearch,
    id: Option<&[u8]>,
    anchor: Option<&KernelAnchor>,
) -> Result<Option<(BinaryRef, u64)>, Text> {
    let path = setup.vmlinux.as_deref().map_or(Path::new("/boot/vmlinux"), Path::new);
    let unused =
        |why: &dyn std::fmt::Display| Text::from(format!("{} is not used: {why}.", path.display()));
    let elf = if setup.vmlinux.is_some() {
        let file = search.files.open(FileRequest::Kernel(KernelFile::Vmlinux));
        let unreadable = |error| unused(&format!("{error}; -k takes the uncompressed vmlinux"));
        let candidate = file.and_then(ElfCandidate::new).map_err(unreadable)?;
        // Where no build id was recorded, the user's word is all that there is.
        if let Some(id) = id.filter(|id| !candidate.has_build_id(id)) {
            let why = format!("it is another build; pass the vmlinux with build id {}", hex(id));
            return Err(unused(&why));
        }
        Some(candidate.keep().map_err(|error| unused(&error))?)
    } else {
        // A live run would wait seconds for an installed vmlinux that nobody asked for.
        let wanted = setup.origin.is_recording() || !setup.debug_dirs.is_empty();
        id.filter(|_| wanted).and_then(|id| search.by_build_id(id, path, &FsView::default()))
    };
    let Some(elf) = elf else { return Ok(None) };
    let anchor = anchor
        .ok_or_else(|| unused(&"the kernel's load address is unknown; run or record as root"))?;
    // The anchor is a label with no size, which `Symbols` leaves out.
    let linked = elf.parsed.symbol_by_name(&anchor.symbol).map(|symbol| symbol.address());
    let linked =
        linked.ok_or_else(|| unused(&"it has no symbols; pass one that is not stripped"))?;
    let binary = leak(search.with_debug_file(elf, path, &FsView::default()));
    Ok(Some((binary, linked.wrapping_sub(anchor.address.0))))
}

fn shift(symbols: &Symbols, anchor: &KernelAnchor) -> Option<u64> {
    Some(symbols.address_of(&anchor.symbol)?.wrapping_sub(anchor.address.0))
}

pub fn running_build_id(files: &FileAccess) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    files.open(FileRequest::Kernel(KernelFile::Notes)).ok()?.read_to_end(&mut bytes).ok()?;
    let notes = NoteIterator::<FileHeader64<LittleEndian>>::new(LittleEndian, 4, &bytes).ok()?;
    let mut own = notes.map_while(Result::ok).filter(|note| note.name() == ELF_NOTE_GNU);
    Some(own.find(|note| note.n_type(LittleEndian) == NT_GNU_BUILD_ID)?.desc().to_vec())
}

/// Whether to include modules. They come and go, so only a live run can trust their addresses.
#[derive(Clone, Copy, PartialEq)]
enum Modules {
    With,
    Without,
}

fn read(file: impl Read, modules: Modules) -> Symbols {
    let mut text = String::new();
    _ = file.take(MAX_KALLSYMS_BYTES).read_to_string(&mut text);
    let listed = text.leak().lines().filter_map(|line| {
        let mut words = line.split_ascii_whitespace();
        let address = u64::from_str_radix(words.next()?, 16).ok()?;
        let is_code = matches!(words.next()?, "t" | "T" | "w" | "W");
        let (name, module) = (words.next()?.as_bytes(), words.next());
        let is_wanted =
            Address(address).is_kernel() && (modules == Modules::With || module.is_none());
        is_wanted.then_some((Symbol { address, size: 0, name, is_code }, module))
    });
    let mut listed: Vec<_> = listed.collect();
    listed.sort_unstable_by_key(|(symbol, _)| symbol.address);
    let sized = listed.iter().map(|&(symbol, module)| {
        let next = listed.get(listed.partition_point(|(other, _)| other.address <= symbol.address));
        let next = next.filter(|(_, its)| symbol.is_code || *its == module);
        let gap = next.map(|(next, _)| next.address - symbol.address);
        Symbol { size: gap.filter(|&gap| gap <= MAX_SYMBOL_BYTES).unwrap_or(0), ..symbol }
    });
    Symbols::new(sized.collect())
}
