//! A program or library, with its debug information. Each part loads when it is first needed.

use std::cell::OnceCell;
use std::fs::File;
use std::path::Path;

use blazesym::symbolize::source::{self, Source};
use blazesym::symbolize::{Input, Sym, Symbolizer};
use c2c_isa::Instruction;
use c2c_model::{Language, Text};
use rustc_hash::FxHashMap;

use super::Unnamed;
use super::dwarf::{Die, Dwarf};
use super::elf::{self, Elf};
use super::rights::path_of;
use super::symbols::Symbols;
use super::unlinked::unlinked;

pub struct Binary {
    pub name: Text,
    pub elf: Elf,
    /// Where the distribution's packages put their files.
    packaged: bool,
    debug: Option<Elf>,
    supplement: Option<Elf>,
    symbolizer: Symbolizer,
    for_symbolizer: OnceCell<Option<File>>,
    symbols: OnceCell<Symbols>,
    dwarf: OnceCell<Option<&'static Dwarf>>,
    offset_table: OnceCell<FxHashMap<u64, u64>>,
    language: OnceCell<Option<Language>>,
}

impl Binary {
    pub fn new(path: &Path, elf: Elf, debug: Option<Elf>, supplement: Option<Elf>) -> Self {
        Self {
            name: path.file_name().unwrap_or_default().as_encoded_bytes().into(),
            packaged: ["/usr", "/lib", "/lib64", "/bin", "/sbin"]
                .iter()
                .any(|dir| path.starts_with(dir))
                && !path.starts_with("/usr/local"),
            elf,
            debug,
            supplement,
            symbolizer: Symbolizer::builder()
                .enable_auto_reload(false)
                .enable_demangling(false)
                .build(),
            for_symbolizer: OnceCell::new(),
            symbols: OnceCell::new(),
            dwarf: OnceCell::new(),
            offset_table: OnceCell::new(),
            language: OnceCell::new(),
        }
    }

    pub fn changed(&self) -> bool {
        self.elf.changed() || self.debug.iter().chain(&self.supplement).any(Elf::changed)
    }

    fn described(&self) -> &Elf {
        self.debug.as_ref().unwrap_or(&self.elf)
    }

    fn with_symbols(&self) -> &Elf {
        self.debug.as_ref().filter(|debug| debug.has(".symtab")).unwrap_or(&self.elf)
    }

    fn has_dwarf(&self) -> bool {
        elf::has_dwarf(&self.described().parsed)
    }

    pub fn dwarf(&self) -> Option<&'static Dwarf> {
        *self.dwarf.get_or_init(|| {
            self.has_dwarf().then(|| Dwarf::load(self.described(), self.supplement.as_ref()))
        })
    }

    /// The one function that an address belongs to.
    pub fn function_at(&self, address: u64) -> Result<Die, Unnamed> {
        let dwarf = self.dwarf().ok_or_else(|| self.undescribed())?;
        let functions = dwarf.functions_at(address);
        let &function = functions.first().ok_or_else(|| self.undescribed_at(Some(address)))?;
        // Constructors' variants are aliases by design, and so are a C library's several names.
        let signatures =
            self.symbols().covering(address).filter_map(|symbol| signature(symbol.name));
        let signatures: std::collections::BTreeSet<_> = signatures.collect();
        if signatures.len() > 1 || functions.iter().any(|other| other.name() != function.name()) {
            return Err("several functions were folded into this code, so its types are uncertain; link with --icf=none, or give rustc -Zmerge-functions=disabled".into());
        }
        Ok(function)
    }

    /// The address that the loader puts in a slot of the global offset table.
    pub fn table_entry(&self, slot: u64) -> Option<u64> {
        self.offset_table.get_or_init(|| self.elf.offset_table().collect()).get(&slot).copied()
    }

    pub fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| Symbols::of(self.with_symbols()))
    }

    /// The function or variable at an address, demangled, from the symbol table alone.
    pub fn symbol(&self, address: u64) -> Option<Sym<'_>> {
        // A symbol with no size would otherwise lend its name to all that follows it.
        self.symbolize(self.with_symbols().file(), address, false)
            .filter(|symbol| symbol.offset < symbol.size.unwrap_or(0))
    }

    /// The function at an address, with its source line and inlined calls.
    pub fn frames(&self, address: u64) -> Option<Sym<'_>> {
        let file = self.for_symbolizer.get_or_init(|| {
            self.has_dwarf().then(|| unlinked(self.described(), self.supplement.as_ref()).ok())?
        });
        self.symbolize(file.as_ref()?, address, true)
            .filter(|symbol| symbol.code_info.is_some() && !symbol.name.is_empty())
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

    pub fn instruction(&self, address: u64) -> Option<Instruction> {
        let mut lifted = self.elf.architecture()?.lift(self.elf.bytes_at(address)?, address);
        lifted.next().filter(Instruction::is_valid)
    }

    /// By the marks that a toolchain leaves even in a stripped file.
    pub fn language(&self) -> Option<Language> {
        *self.language.get_or_init(|| {
            let mentions = |section, word: &[u8]| {
                self.elf.section(section).windows(word.len()).any(|bytes| bytes == word)
            };
            let marks = [
                (self.elf.has(".go.buildinfo"), Language::Go),
                (mentions(".comment", b"rustc"), Language::Rust),
                (mentions(".dynstr", b"c++.so"), Language::Cpp),
            ];
            marks.into_iter().find_map(|(marked, language)| marked.then_some(language))
        })
    }

    /// How to get the debug information that is not there.
    pub fn undescribed(&self) -> Unnamed {
        let name = &self.name;
        let cure = match self.language() {
            _ if self.packaged => "install its debug package (-dbgsym or -debuginfo)",
            Some(Language::Rust) => "build with `debug = true` and no `strip` in the Cargo profile",
            Some(Language::Go) => "build without -ldflags=\"-s -w\"",
            _ => "compile with -g and do not strip",
        };
        format!("{name} has no debug information here; {cure}, or pass --debug-dir").into()
    }

    /// The same for types, which may be kept apart from the code that uses them.
    pub fn undescribed_at(&self, code: Option<u64>) -> Unnamed {
        if code.is_some_and(|code| self.dwarf().is_some_and(|dwarf| dwarf.is_split_at(code))) {
            return format!(
                "{} keeps its types in .dwo files; build without split debug information",
                self.name
            )
            .into();
        }
        self.undescribed()
    }
}

/// A mangled name without the digit that tells a constructor's or destructor's variants apart.
fn signature(name: &[u8]) -> Option<Vec<u8>> {
    let name = name.strip_suffix(b".localalias").unwrap_or(name);
    let kept = name.array_windows().filter(|pair| !matches!(pair, [b'C' | b'D', b'0'..=b'2']));
    is_mangled(name).then(|| kept.map(|&[_, byte]| byte).collect())
}

/// Left to itself, a C++ demangler also takes a plain name for a type: `w` for `wchar_t`.
fn demangled(name: &str) -> Option<String> {
    is_mangled(name.as_bytes()).then_some(())?;
    let as_rust = rustc_demangle::try_demangle(name).ok().map(|name| format!("{name:#}"));
    as_rust.or_else(|| cpp_demangle::Symbol::new(name).ok()?.demangle().ok())
}

fn is_mangled(name: &[u8]) -> bool {
    name.starts_with(b"_Z") || name.starts_with(b"_R")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_mangled_names_are_demangled() {
        let names =
            ["w", "f", "Pi", "RNvC3app4work", "_Z4workw", "_ZN3app4work17h0123456789abcdefE"];
        let expected = [None, None, None, None, Some("work(wchar_t)"), Some("app::work")];
        assert_eq!(names.map(super::demangled), expected.map(|name| name.map(String::from)));
    }
}
