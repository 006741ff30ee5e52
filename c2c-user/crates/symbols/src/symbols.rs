//! Looks up symbols by address, from an ELF file or from kallsyms.

use object::{Object, ObjectSymbol, SymbolKind};

use crate::elf::Elf;

/// A function or a variable in a symbol table. Its name is still mangled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Symbol {
    pub address: u64,
    pub size: u64,
    pub name: &'static [u8],
    pub is_code: bool,
}

impl Symbol {
    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.size)
    }
}

/// A symbol table, sorted by address.
#[derive(Default)]
pub struct Symbols(Vec<Symbol>);

impl Symbols {
    pub fn new(mut symbols: Vec<Symbol>) -> Self {
        // Of several names for one address, the plainest comes first.
        symbols.sort_unstable_by_key(|it| (it.address, it.name.starts_with(b"_"), it.name));
        symbols.dedup();
        Self(symbols)
    }

    pub fn of(elf: &Elf) -> Self {
        let all = elf.parsed.symbols().chain(elf.parsed.dynamic_symbols());
        let symbols = all.filter(|it| !it.is_undefined() && it.size() > 0).filter_map(|symbol| {
            let (is_code, name) = (symbol.kind() == SymbolKind::Text, symbol.name_bytes().ok()?);
            let is_wanted = is_code || symbol.kind() == SymbolKind::Data;
            is_wanted.then(|| Symbol {
                address: symbol.address(),
                size: symbol.size(),
                name,
                is_code,
            })
        });
        Self::new(symbols.collect())
    }

    /// Returns the symbols that start nearest below an address and cover it. There are several if
    /// they are aliases.
    pub fn covering(&self, address: u64) -> impl Iterator<Item = &Symbol> {
        let (below, _) = self.0.split_at(self.0.partition_point(|it| it.address <= address));
        let start = below.last().map_or(0, |symbol| symbol.address);
        let aliases = below.iter().skip(below.partition_point(|symbol| symbol.address < start));
        aliases.filter(move |symbol| address < symbol.end())
    }

    pub fn address_of(&self, name: &str) -> Option<u64> {
        self.0.iter().find(|symbol| symbol.name == name.as_bytes()).map(|symbol| symbol.address)
    }
}
