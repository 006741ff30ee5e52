//! A program or library, with its debug information. Each part loads when it is first needed.

use std::cell::OnceCell;
use std::fs::File;
use std::path::Path;

use blazesym::symbolize::source::{self, Source};
use blazesym::symbolize::{Input, Sym, Symbolizer};
use iced_x86::{Decoder, DecoderOptions, Instruction};

use super::Unnamed;
use super::elf::{self, Elf};
use super::rights::path_of;
use super::symbols::Symbols;
use super::unlinked::unlinked;
use crate::model::Text;
use crate::report::snapshot::Language;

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
            symbolizer: Symbolizer::builder().enable_auto_reload(false).build(),
            for_symbolizer: OnceCell::new(),
            symbols: OnceCell::new(),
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

    pub fn has_dwarf(&self) -> bool {
        elf::has_dwarf(&self.described().parsed)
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
        self.symbolizer.symbolize_single(&source, Input::VirtOffset(address)).ok()?.into_sym()
    }

    pub fn instruction(&self, address: u64) -> Option<Instruction> {
        let instruction =
            Decoder::with_ip(64, self.elf.bytes_at(address)?, address, DecoderOptions::NONE)
                .decode();
        (!instruction.is_invalid()).then_some(instruction)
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
}
