//! Represents a program or a library, together with its debug information.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use std::path::Path;

use blazesym::symbolize::source::{self, Source};
use blazesym::symbolize::{Input, Sym, Symbolizer};
use c2c_dwarf::{Die, Dwarf};
use c2c_isa::{Flow, IrInsn};
use c2c_model::{Address, Build, BuildId, FunctionCode, Language, Text, is_common_code};
use c2c_names_wire::{Credentials, MissingFile, Reason, path_of};

use crate::elf::{self, Elf, LinkTarget};
use crate::runtime::Runtime;
use crate::symbols::Symbols;
use crate::unlinked::unlinked;
use crate::unwind_table::UnwindTable;

/// A distribution's packages put their files in these directories.
const SYSTEM_DIRS: [&str; 5] = ["/usr", "/lib", "/lib64", "/bin", "/sbin"];

/// A binary that has been loaded, and so lives as long as the parser does.
pub type BinaryRef = &'static ElfBinary;

/// A function that reads the tables of the runtime that is linked into a binary, if it has one.
pub type FindRuntime = fn(&ElfBinary) -> Result<Option<Box<dyn Runtime>>, Reason>;

/// A program, a library or the kernel, with its separate debug file if it has one. Its symbols,
/// DWARF and other tables each load when they are first needed.
pub struct ElfBinary {
    pub name: Text,
    pub elf: Elf,
    /// Whether it is the C library, or another that every program has.
    pub is_library: bool,
    /// Whether it lies where the distribution's packages put their files.
    packaged: bool,
    pub(crate) debug: Option<Elf>,
    pub(crate) supplement: Option<Elf>,
    symbolizer: Symbolizer,
    for_symbolizer: OnceCell<Option<File>>,
    symbols: OnceCell<Symbols>,
    dwarf: OnceCell<Option<&'static Dwarf>>,
    unwind_table: OnceCell<UnwindTable>,
    find_runtime: FindRuntime,
    runtime: OnceCell<Result<Option<Box<dyn Runtime>>, Reason>>,
    /// The code that a snapshot kept of it. `elf` may then be a debug file, which has no code.
    pub kept: Option<(Build, Vec<FunctionCode>)>,
    /// The files that were looked for and not found.
    pub missing: Vec<MissingFile>,
    language: OnceCell<Option<Language>>,
}

impl ElfBinary {
    pub fn new(path: &Path, elf: Elf, find_runtime: FindRuntime) -> Self {
        let name = Text::from(path.file_name().unwrap_or_default().as_encoded_bytes());
        let is_in_system = SYSTEM_DIRS.iter().any(|dir| path.starts_with(dir));
        let symbolizer = Symbolizer::builder().enable_auto_reload(false).enable_demangling(false);
        Self {
            is_library: is_common_code(None, Some(&name)),
            name,
            packaged: is_in_system && !path.starts_with("/usr/local"),
            elf,
            debug: None,
            supplement: None,
            symbolizer: symbolizer.build(),
            for_symbolizer: OnceCell::new(),
            symbols: OnceCell::new(),
            dwarf: OnceCell::new(),
            unwind_table: OnceCell::new(),
            find_runtime,
            runtime: OnceCell::new(),
            kept: None,
            missing: Vec::new(),
            language: OnceCell::new(),
        }
    }

    pub fn changed(&self) -> bool {
        self.elf.changed() || self.debug.iter().chain(&self.supplement).any(Elf::changed)
    }

    pub(crate) fn described(&self) -> &Elf {
        self.debug.as_ref().unwrap_or(&self.elf)
    }

    /// Returns the owner of the file that has its debug information.
    pub fn debug_owner(&self) -> Option<Credentials> {
        self.described().owner()
    }

    fn with_symbols(&self) -> &Elf {
        self.debug.as_ref().filter(|debug| debug.has(".symtab")).unwrap_or(&self.elf)
    }

    pub fn has_dwarf(&self) -> bool {
        elf::has_dwarf(&self.described().parsed)
    }

    pub fn dwarf(&self) -> Option<&'static Dwarf> {
        *self.dwarf.get_or_init(|| {
            let load = |elf: &Elf, supplement| Dwarf::load(|name| elf.section(name), supplement);
            let supplement = || self.supplement.as_ref().map(|it| load(it, None));
            self.has_dwarf().then(|| load(self.described(), supplement()))
        })
    }

    /// Returns the DWARF entry of the function at an address. It is an error if there is not
    /// exactly one.
    pub fn function_at(&self, address: u64) -> Result<Die, Reason> {
        let dwarf = self.dwarf().ok_or_else(|| self.no_debug_info())?;
        let functions = dwarf.functions_at(address);
        let &function = functions.first().ok_or_else(|| self.no_types_at(Some(address)))?;
        // Constructors' variants are aliases by design, and so are a C library's several names.
        let symbols = self.symbols().covering(address);
        let signatures: BTreeSet<_> = symbols.filter_map(|symbol| signature(symbol.name)).collect();
        if signatures.len() > 1 || functions.iter().any(|other| other.name() != function.name()) {
            return Err("several functions were folded into this code, so its types are uncertain; link with --icf=none, or give rustc -Zmerge-functions=disabled".into());
        }
        Ok(function)
    }

    pub fn unwind_table(&self) -> &UnwindTable {
        self.unwind_table.get_or_init(|| UnwindTable::of(&self.elf))
    }

    /// Returns the runtime that describes the code at an address, if there is one. An error says
    /// why its tables cannot be read.
    pub fn runtime_at(&self, address: u64) -> Result<Option<&dyn Runtime>, Reason> {
        let runtime = self.runtime.get_or_init(|| (self.find_runtime)(self));
        Ok(runtime.as_ref().map_err(Reason::clone)?.as_deref().filter(|it| it.covers(address)))
    }

    /// Returns the addresses of the function at an address, from tables that even a stripped file
    /// has.
    pub fn extent_at(&self, address: u64) -> Option<Range<u64>> {
        let by_symbol = || self.symbols().covering(address).next().map(|it| it.address..it.end());
        (self.runtime_at(address).ok().and_then(|it| it?.function_at(address)))
            .or_else(|| self.unwind_table().function_at(address))
            .or_else(by_symbol)
    }

    /// Returns the linker's address for an offset in the file's code.
    pub fn code_address(&self, offset: u64, page_bytes: u64) -> Option<u64> {
        match &self.kept {
            Some((build, _)) => Some(build.shift.plus(offset).0),
            None => self.elf.code_address(offset, page_bytes),
        }
    }

    pub fn build(&self, shift: u64) -> Option<Build> {
        Some(Build { id: BuildId(self.elf.build_id()?.into()), shift: Address(shift) })
    }

    /// Returns the code from an address on, from the file or from what a snapshot kept.
    pub fn code_at(&self, address: u64) -> Option<&[u8]> {
        self.elf.bytes_at(address).or_else(|| {
            self.excerpts().find_map(|excerpt| {
                let skip = usize::try_from(address.checked_sub(excerpt.address.0)?).ok()?;
                excerpt.code.get(skip..).filter(|rest| !rest.is_empty())
            })
        })
    }

    /// Returns the address that the loader puts in a slot of the global offset table.
    pub fn table_entry(&self, slot: u64) -> Option<u64> {
        if let Some(LinkTarget::Own(target)) = self.elf.table_slot(slot) {
            return Some(target);
        }
        let mut kept = self.excerpts().flat_map(|excerpt| &excerpt.table);
        kept.find(|(its, _)| its.0 == slot).map(|(_, target)| target.0)
    }

    fn excerpts(&self) -> impl Iterator<Item = &FunctionCode> {
        self.kept.iter().flat_map(|(_, excerpts)| excerpts)
    }

    pub fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| Symbols::of(self.with_symbols()))
    }

    /// Returns the function or variable at an address, demangled, from the symbol table alone.
    pub fn symbol(&self, address: u64) -> Option<Sym<'_>> {
        // A symbol with no size would otherwise lend its name to all that follows it.
        self.symbolize(self.with_symbols().file(), address, false)
            .filter(|symbol| symbol.offset < symbol.size.unwrap_or(0))
    }

    /// Returns the function at an address, with its source line and inlined calls.
    pub(crate) fn symbol_with_lines(&self, address: u64) -> Option<Sym<'_>> {
        self.symbolize(self.for_symbolizer()?, address, true)
            .filter(|symbol| symbol.code_info.is_some() && !symbol.name.is_empty())
    }

    pub(crate) fn has_lines(&self) -> bool {
        self.for_symbolizer().is_some()
    }

    fn for_symbolizer(&self) -> Option<&File> {
        let copy = || unlinked(self.described(), self.supplement.as_ref()).ok();
        self.for_symbolizer.get_or_init(|| self.has_dwarf().then(copy)?).as_ref()
    }

    fn symbolize(&self, file: &File, address: u64, debug_syms: bool) -> Option<Sym<'_>> {
        let source = Source::Elf(source::Elf { debug_syms, ..source::Elf::new(path_of(file)) });
        let found = self.symbolizer.symbolize_single(&source, Input::VirtOffset(address));
        let mut symbol = found.ok()?.into_sym()?;
        let inlined = symbol.inlined.iter_mut().map(|call| &mut call.name);
        for name in inlined.chain([&mut symbol.name]) {
            *name = demangled(name).map_or(std::mem::take(name), Into::into);
        }
        Some(symbol)
    }

    pub fn instruction(&self, address: u64) -> Option<IrInsn> {
        let mut lifted = self.elf.architecture()?.lift(self.code_at(address)?, address);
        lifted.next().filter(IrInsn::is_valid).map(|it| self.inlined(it))
    }

    /// Replaces a call of an outlined atomic's helper with the one instruction that the helper
    /// stands for.
    pub fn inlined(&self, instruction: IrInsn) -> IrInsn {
        let Flow::Call(Some(callee)) = instruction.flow else { return instruction };
        let atomic =
            || self.elf.architecture()?.outlined_atomic(&instruction, self.code_at(callee)?);
        atomic().unwrap_or(instruction)
    }

    /// Guesses the language from the marks that a toolchain leaves even in a stripped file.
    pub fn language(&self) -> Option<Language> {
        *self.language.get_or_init(|| {
            let mentions = |section, word: &[u8]| {
                self.elf.section(section).windows(word.len()).any(|bytes| bytes == word)
            };
            let marks = [
                (self.elf.has(".go.buildinfo") || self.elf.has(".gopclntab"), Language::Go),
                (mentions(".comment", b"rustc"), Language::Rust),
                (mentions(".dynstr", b"c++.so"), Language::Cpp),
            ];
            marks.into_iter().find_map(|(marked, language)| marked.then_some(language))
        })
    }

    /// Says that the binary has no debug information, and how to get it.
    pub fn no_debug_info(&self) -> Reason {
        let name = &self.name;
        let remedy = match self.language() {
            _ if self.packaged => "install its debug package (-dbgsym or -debuginfo)",
            Some(Language::Rust) => "build with `debug = true` and no `strip` in the Cargo profile",
            Some(Language::Go) => "build without -ldflags=\"-s -w\"",
            _ => "compile with -g and do not strip",
        };
        format!("{name} has no debug information here; {remedy}, or pass --debug-dir").into()
    }

    /// Says why no more than symbols were read: the debug information is absent, damaged or too
    /// large.
    pub fn why_unread(&self) -> Reason {
        if !self.has_dwarf() {
            return self.no_debug_info();
        }
        let name = &self.name;
        format!("the debug information of {name} is damaged or too large; put a sound copy in a --debug-dir").into()
    }

    /// Says why some code has no types. They may have been split off into `.dwo` files.
    pub fn no_types_at(&self, code: Option<u64>) -> Reason {
        if code.is_some_and(|code| self.dwarf().is_some_and(|dwarf| dwarf.is_split_at(code))) {
            let name = &self.name;
            return format!(
                "{name} keeps its types in .dwo files; build without split debug information"
            )
            .into();
        }
        self.no_debug_info()
    }
}

/// Returns a mangled name without the digit that tells a constructor's or destructor's variants
/// apart.
fn signature(name: &[u8]) -> Option<Vec<u8>> {
    let name = name.strip_suffix(b".localalias").unwrap_or(name);
    let kept = name.array_windows().filter(|pair| !matches!(pair, [b'C' | b'D', b'0'..=b'2']));
    is_mangled(name).then(|| kept.map(|&[_, byte]| byte).collect())
}

/// Demangles a Rust or C++ name. Returns `None` for a plain name, which a C++ demangler could take
/// for a type, as it takes `w` for `wchar_t`.
pub fn demangled(name: &str) -> Option<String> {
    is_mangled(name.as_bytes()).then_some(())?;
    let as_rust = rustc_demangle::try_demangle(name).ok().map(|name| format!("{name:#}"));
    as_rust.or_else(|| cpp_demangle::Symbol::new(name).ok()?.demangle().ok())
}

fn is_mangled(name: &[u8]) -> bool {
    name.starts_with(b"_Z") || name.starts_with(b"_R")
}
