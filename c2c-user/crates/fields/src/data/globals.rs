//! Names lines within a program's image. Variables come from its symbols, and their fields from
//! DWARF.

use c2c_dwarf::Die;
use c2c_model::{DataName, FieldName, FieldStep, JVM_LIBRARY, LineSize};
use c2c_names_wire::Reason;
use c2c_symbols::{ElfBinary, Symbol, Symbols};

use super::access::LineAccess;
use super::nesting::NestingBuilder;
use super::object::{LineObject, Root, distinct, field, together, whole};

/// A global variable's name, and where it lies.
type Global = (String, LineObject);

/// The global variables that overlap one cache line.
pub struct Globals {
    variables: Vec<Global>,
    line: LineSize,
    in_runtime: bool,
    /// The reason to give if a variable or its type is unknown.
    limit: Reason,
}

/// Finds the variables in a line of a binary. `users` are the addresses of the instructions that
/// access the line, and `typed` says whether DWARF may be read.
pub fn in_binary(
    binary: &ElfBinary,
    line: u64,
    size: LineSize,
    users: &[u64],
    typed: bool,
) -> Globals {
    let dwarf = typed.then(|| binary.dwarf()).flatten();
    let variables = symbols_in(binary.symbols(), line, size).into_iter().map(|symbol| {
        let declared = dwarf.and_then(|dwarf| dwarf.variable_at(symbol.address, users));
        let demangled = || Some(binary.symbol(symbol.address)?.name.into_owned());
        variable(symbol, line, declared.and_then(Die::short_name).or_else(demangled), declared)
    });
    let mut variables: Vec<_> = variables.collect();
    let types: Vec<_> = variables.iter().map(|(_, object)| object.ty).collect();
    for (name, object) in &mut variables {
        if types.iter().filter(|&&ty| ty == object.ty).count() > 1 {
            object.root = Root::OneOfSeveral(name.clone());
        }
    }
    let limit =
        if typed { binary.no_types_at(users.first().copied()) } else { binary.why_unread() };
    Globals { variables, line: size, in_runtime: binary.name.starts_with(JVM_LIBRARY), limit }
}

/// Finds the kernel's variables in a line. Returns `None` if kallsyms lists nothing there.
pub fn in_kallsyms(symbols: &Symbols, line: u64, size: LineSize, limit: Reason) -> Option<Globals> {
    let symbols = symbols_in(symbols, line, size).into_iter();
    let variables: Vec<_> = symbols.map(|symbol| variable(symbol, line, None, None)).collect();
    (!variables.is_empty()).then_some(Globals { variables, line: size, in_runtime: false, limit })
}

fn symbols_in(symbols: &Symbols, line: u64, size: LineSize) -> Vec<&Symbol> {
    distinct((0..size.bytes()).filter_map(|offset| {
        symbols.covering(line.wrapping_add(offset)).find(|symbol| !symbol.is_code)
    }))
}

fn variable(symbol: &Symbol, line: u64, name: Option<String>, declared: Option<Die>) -> Global {
    let name = name.unwrap_or_else(|| String::from_utf8_lossy(symbol.name).into_owned());
    let start = symbol.address.wrapping_sub(line).cast_signed();
    let (size, ty) = (symbol.size.try_into().unwrap_or(i64::MAX), declared.and_then(Die::ty));
    (name.clone(), LineObject { start, size, ty, root: Root::Variable(name), declared })
}

impl Globals {
    pub fn name(&self, accesses: &[LineAccess], mut nesting: NestingBuilder) -> DataName {
        for (_, object) in self.variables.iter().filter(|(_, it)| it.declared.is_some()) {
            let inside =
                accesses.iter().filter(|it| object.bytes().contains(&it.bytes.start.max(0)));
            inside.for_each(|access| nesting.add(access, object, 0));
        }
        let bytes = distinct(accesses.iter().map(|access| access.bytes.clone()));
        let is_used = |(_, object): &&Global| bytes.iter().any(|bytes| object.overlaps(bytes));
        let used: Vec<_> = self.variables.iter().filter(is_used).collect();
        let mut complete = true;
        let accessed = accesses.iter().map(|access| {
            let (mut names, bytes) = (Vec::new(), &access.bytes);
            for (name, object) in self.variables.iter().filter(|(_, it)| it.overlaps(bytes)) {
                let mut fields = object.names(bytes);
                if fields.is_empty() {
                    let all = bytes.start <= object.start && object.bytes().end <= bytes.end;
                    complete &= all || object.ty.is_some();
                    let offset = bytes.start.saturating_sub(object.start).max(0).cast_unsigned();
                    let offset = (!all).then_some(FieldStep::Offset(offset));
                    fields.push(object.unstructured(name, offset).into());
                }
                names.extend(fields);
            }
            complete &= !names.is_empty();
            together(&names)
        });
        let accessed = accessed.collect();
        let fields = self.variables.iter().flat_map(|(name, object)| {
            let mut fields = object.fields(&bytes, self.line);
            if fields.is_empty() && object.overlaps(&whole(self.line)) {
                let name = FieldName::of([object.unstructured(name, None)]);
                fields.extend(name.and_then(|name| field(&object.bytes(), name, self.line)));
            }
            fields
        });
        DataName {
            global: true,
            in_runtime: self.in_runtime,
            objects: distinct(used.iter().map(|(name, _)| name.as_str().into())),
            object_bytes: if let [(_, only)] = used[..] { only.size.try_into().ok() } else { None },
            accessed,
            fields: fields.collect(),
            unnamed: (!complete).then(|| self.limit.clone()),
            nesting: nesting.finish().into(),
            ..DataName::default()
        }
    }
}
