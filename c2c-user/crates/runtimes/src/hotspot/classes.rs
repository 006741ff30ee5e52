//! Reads Java classes and their fields.

use super::reader::JvmReader;

const STATIC: u64 = 8;
const MAX_FIELDS: u64 = 1 << 16;
const MAX_ANCESTORS: usize = 64;
const MODIFIERS: [(u64, &str); 7] = [
    (0x1, "public"),
    (0x2, "private"),
    (0x4, "protected"),
    (STATIC, "static"),
    (0x10, "final"),
    (0x80, "transient"),
    (0x40, "volatile"),
];
/// In a stream of fields, each of these flags adds a number: a constant, a generic signature and
/// a group of contended fields.
const FLAGS_WITH_NUMBERS: u64 = 0b10101;

/// A loaded Java class, and the address of the JVM's record of it.
pub struct JavaClass {
    pub address: u64,
    /// The name as the JVM spells it, such as `java/lang/String` or `[J`.
    pub name: String,
    pub shape: ClassShape,
}

/// Whether a class's objects are instances or arrays, and their sizes.
#[derive(Clone, Copy)]
pub enum ClassShape {
    Instance { bytes: u64 },
    Array { header_bytes: u64, element_bytes: u64 },
}

/// A field of a Java class, with its offset in an object and its type as a JVM signature.
pub struct JavaField {
    pub name: String,
    pub signature: String,
    pub offset: u64,
    /// The modifiers, as a class file encodes them.
    access_flags: u64,
}

impl JavaField {
    pub fn is_static(&self) -> bool {
        self.access_flags & STATIC != 0
    }

    /// Returns the field's modifiers. Advice repeats a declaration, and must not drop a `volatile`.
    pub fn modifiers(&self) -> impl Iterator<Item = &'static str> {
        MODIFIERS.into_iter().filter(|(flag, _)| self.access_flags & flag != 0).map(|(_, it)| it)
    }
}

impl JvmReader<'_> {
    /// Reads the class at an address. Returns `None` unless the address is provably a class's.
    pub(super) fn class(&self, address: u64) -> Option<JavaClass> {
        self.has_vtable(address).then_some(())?;
        let name = self.symbol(self.pointer(address, "Klass::_name")?)?;
        let shape = match self.int(address, "Klass::_layout_helper")? {
            bytes @ 0.. => {
                let constants = self.pointer(address, "InstanceKlass::_constants")?;
                (self.pointer(constants, "ConstantPool::_pool_holder")? == address).then_some(())?;
                ClassShape::Instance { bytes: u64::from(bytes.unsigned_abs()) & !7 }
            }
            packed => {
                let packed = packed.to_le_bytes();
                let [log2 @ 0..=3, _, header @ 12..=24, _] = packed else { return None };
                name.starts_with('[').then_some(())?;
                ClassShape::Array { header_bytes: header.into(), element_bytes: 1 << log2 }
            }
        };
        Some(JavaClass { address, name, shape })
    }

    /// Returns the fields that a class's instances have, inherited ones included.
    pub(super) fn instance_fields(&self, class: &JavaClass) -> Option<Vec<JavaField>> {
        let classes =
            std::iter::successors(Some(class.address), |it| self.pointer(*it, "Klass::_super"));
        let declared: Option<Vec<_>> =
            classes.take(MAX_ANCESTORS).map(|it| self.fields(it)).collect();
        Some(declared?.into_iter().flatten().filter(|field| !field.is_static()).collect())
    }

    /// Returns the fields that a class itself declares, static ones included.
    pub(super) fn fields(&self, class: u64) -> Option<Vec<JavaField>> {
        let constants = self.pointer(class, "InstanceKlass::_constants")?;
        let field = |name, signature, offset, access_flags| {
            let (name, signature) =
                (self.constant(constants, name)?, self.constant(constants, signature)?);
            Some(JavaField { name, signature, offset, access_flags })
        };
        if let Some(stream) = self.pointer(class, "InstanceKlass::_fieldinfo_stream") {
            let mut position = self.at(stream, "Array<u1>::_data")?;
            let mut next = || self.compressed(&mut position);
            let (count, _injected) = (next().filter(|it| *it < MAX_FIELDS)?, next()?);
            let fields = (0..count).map(|_| {
                let field = field(next()?, next()?, next()?, next()?);
                (0..(next()? & FLAGS_WITH_NUMBERS).count_ones())
                    .try_for_each(|_| next().map(drop))?;
                field
            });
            return fields.collect();
        }
        let array = self.at(self.pointer(class, "InstanceKlass::_fields")?, "Array<u2>::_data")?;
        let fields = (0..self.short(class, "InstanceKlass::_java_fields_count")?).map(|index| {
            let entry = |at, bytes| self.memory.number(array + 12 * index + at, bytes);
            field(entry(2, 2)?, entry(4, 2)?, entry(8, 4)? >> 2, entry(0, 2)?)
        });
        fields.collect()
    }

    /// Returns the name at an index of a constant pool.
    pub(super) fn constant(&self, pool: u64, index: u64) -> Option<String> {
        (index < self.count(pool, "ConstantPool::_length")?).then_some(())?;
        self.symbol(self.memory.pointer(self.at(pool, "ConstantPool")? + 8 * index)?)
    }

    fn symbol(&self, symbol: u64) -> Option<String> {
        self.memory.text(self.at(symbol, "Symbol::_body")?, self.short(symbol, "Symbol::_length")?)
    }
}

impl JavaClass {
    /// Returns the class's name with its package.
    pub fn full_name(&self) -> String {
        self.name.replace('/', ".")
    }

    pub fn short_name(&self) -> String {
        if self.name.starts_with('[') { type_name(&self.name) } else { simple(&self.name).into() }
    }
}

/// Spells a signature such as `[Ljava/lang/String;` as a declaration would.
pub fn type_name(signature: &str) -> String {
    let element = signature.trim_start_matches('[');
    let name = match element {
        "Z" => "boolean",
        "B" => "byte",
        "C" => "char",
        "S" => "short",
        "I" => "int",
        "F" => "float",
        "J" => "long",
        "D" => "double",
        _ => simple(element.strip_prefix('L').unwrap_or(element).trim_end_matches(';')),
    };
    name.to_owned() + &"[]".repeat(signature.len() - element.len())
}

/// Drops a class's package. It drops the outer class too, unless the inner one has no name of its
/// own.
fn simple(name: &str) -> &str {
    let name = name.rsplit('/').next().unwrap_or(name);
    let inner = name.rsplit('$').next().filter(|it| it.starts_with(char::is_alphabetic));
    inner.filter(|_| !name.contains("$$")).unwrap_or(name)
}
