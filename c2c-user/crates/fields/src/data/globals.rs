//! Lines within a program's image: variables from its symbols, and their fields from DWARF.

use c2c_dwarf::{Die, Type};
use c2c_model::{ContainerKind, DataName, FieldName, FieldStep, JVM_LIBRARY, LineSize, Nesting};
use c2c_names_wire::Reason;
use c2c_symbols::{ElfBinary, Symbol, Symbols};

use super::access::LineAccess;
use super::nesting::NestingBuilder;
use super::object::{LineObject, Root, distinct, field, together, whole};

pub struct Globals {
    variables: Vec<(String, LineObject)>,
    /// Of those that have one, by their start.
    declarations: Vec<(i64, Die)>,
    line: LineSize,
    in_runtime: bool,
    /// Why a variable or its type may be unknown.
    limit: Reason,
}

/// `users` are the addresses of the instructions that access the line.
pub fn in_binary(
    binary: &ElfBinary,
    line: u64,
    size: LineSize,
    users: &[u64],
    typed: bool,
) -> Globals {
    let dwarf = typed.then(|| binary.dwarf()).flatten();
    let mut declarations = Vec::new();
    let variables = symbols_in(binary.symbols(), line, size).into_iter().map(|symbol| {
        let described = dwarf.and_then(|dwarf| dwarf.variable_at(symbol.address, users));
        let name = described
            .and_then(|die| die.short_name())
            .or_else(|| Some(binary.symbol(symbol.address)?.name.into_owned()));
        let (name, object) = variable(symbol, line, name, described.and_then(|die| die.ty()));
        declarations.extend(described.map(|die| (object.start, die)));
        (name, object)
    });
    let mut variables: Vec<_> = variables.collect();
    let types: Vec<_> = variables.iter().map(|(_, object)| object.ty).collect();
    for (name, object) in &mut variables {
        if types.iter().filter(|&&ty| ty == object.ty).count() > 1 {
            object.root = Root::OneOfSeveral(name.clone());
        }
    }
    Globals {
        variables,
        declarations,
        line: size,
        in_runtime: binary.name.starts_with(JVM_LIBRARY),
        limit: if typed { binary.undescribed_at(users.first().copied()) } else { binary.unread() },
    }
}

/// `None` if kallsyms lists nothing there.
pub fn in_kallsyms(symbols: &Symbols, line: u64, size: LineSize, limit: Reason) -> Option<Globals> {
    let variables: Vec<_> = symbols_in(symbols, line, size)
        .into_iter()
        .map(|symbol| variable(symbol, line, None, None))
        .collect();
    let declarations = Vec::new();
    (!variables.is_empty()).then_some(Globals {
        variables,
        declarations,
        line: size,
        in_runtime: false,
        limit,
    })
}

fn symbols_in(symbols: &Symbols, line: u64, size: LineSize) -> Vec<&Symbol> {
    distinct((0..size.bytes()).filter_map(|offset| {
        symbols.covering(line.wrapping_add(offset)).find(|symbol| !symbol.is_code)
    }))
}

fn variable(
    symbol: &Symbol,
    line: u64,
    name: Option<String>,
    ty: Option<Type>,
) -> (String, LineObject) {
    let name = name.unwrap_or_else(|| String::from_utf8_lossy(symbol.name).into_owned());
    let (start, size) = (
        symbol.address.wrapping_sub(line).cast_signed(),
        symbol.size.try_into().unwrap_or(i64::MAX),
    );
    (name.clone(), LineObject { start, size, ty, root: Root::Variable(name) })
}

impl Globals {
    pub fn name(&self, accesses: &[LineAccess], nesting: NestingBuilder) -> DataName {
        let bytes = distinct(accesses.iter().map(|access| access.bytes.clone()));
        let used: Vec<_> = self
            .variables
            .iter()
            .filter(|(_, object)| bytes.iter().any(|bytes| object.overlaps(bytes)))
            .collect();
        let mut complete = true;
        let accessed = accesses.iter().map(|access| {
            let there = self.variables.iter().filter(|(_, object)| object.overlaps(&access.bytes));
            let names: Vec<_> = there
                .flat_map(|(name, object)| {
                    let fields = object.names(&access.bytes);
                    if !fields.is_empty() {
                        return fields;
                    }
                    let all = access.bytes.start <= object.start
                        && object.bytes().end <= access.bytes.end;
                    complete &= all || object.ty.is_some();
                    let offset = access.bytes.start.saturating_sub(object.start).max(0);
                    let offset = (!all).then_some(FieldStep::Offset(offset.cast_unsigned()));
                    vec![object.unstructured(name, offset).into()]
                })
                .collect();
            complete &= !names.is_empty();
            together(&names)
        });
        let accessed = accessed.collect();
        let fields = self.variables.iter().flat_map(|(name, object)| {
            match object.fields(&bytes, self.line) {
                fields if fields.is_empty() && object.overlaps(&whole(self.line)) => {
                    let name = FieldName::of([object.unstructured(name, None)]);
                    name.and_then(|name| field(&object.bytes(), name, self.line))
                        .into_iter()
                        .collect()
                }
                fields => fields,
            }
        });
        DataName {
            global: true,
            in_runtime: self.in_runtime,
            objects: distinct(used.iter().map(|(name, _)| name.as_str().into())),
            object_bytes: if let [(_, only)] = used[..] { only.size.try_into().ok() } else { None },
            accessed,
            fields: fields.collect(),
            unnamed: (!complete).then(|| self.limit.clone()),
            nesting: self.nesting(accesses, nesting).into(),
            ..DataName::default()
        }
    }

    fn nesting(&self, accesses: &[LineAccess], mut nesting: NestingBuilder) -> Nesting {
        for (_, object) in &self.variables {
            let declared = self.declarations.iter().find(|(start, _)| *start == object.start);
            let Some((_, die)) = declared else { continue };
            let language = die.language().unwrap_or(nesting.language);
            let (declaration, bytes) = (die.declaration(language), object.size.unsigned_abs());
            let variable = ContainerKind::Variable { declaration, bytes, language };
            for access in
                accesses.iter().filter(|it| object.bytes().contains(&it.bytes.start.max(0)))
            {
                nesting.add(access, Some(variable.clone()), object, 0);
            }
        }
        nesting.finish()
    }
}
