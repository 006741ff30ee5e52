//! How each language declares things, and keeps them apart.

use c2c_model::{ContainerKind, Declaration, Language, LineSize, Record};
use c2c_report::{Line, Storage};

/// The alignment of crossbeam's `CachePadded`, on x86-64 and on Arm64.
const CACHE_PADDED_BYTES: u64 = 128;
const CONTENDED: &str = "@Contended, from jdk.internal.vm.annotation. Compile with `--add-exports \
                         java.base/jdk.internal.vm.annotation=ALL-UNNAMED`, and run with \
                         `-XX:-RestrictContended`";

/// The language that advice is written in, and the spacing that it advises.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub language: Option<Language>,
    is_kernel: bool,
    /// Whether the data is where C leaves its alignment to the caller.
    is_malloced: bool,
    /// How far apart things are put.
    pub spacing: LineSize,
}

impl Dialect {
    /// Chooses the dialect for a line. The language of the data's declaration wins over that of the
    /// code that uses it.
    pub fn of(line: &Line, size: LineSize) -> Self {
        let declared = line.nesting.as_ref().and_then(|nesting| {
            let mut holders = nesting.containers.iter().flat_map(|(_, holders)| holders);
            holders.find_map(|holder| match holder.shape {
                ContainerKind::Variable { language, .. } => Some(language),
                ContainerKind::Record { record, .. } => Some(nesting.records.get(record)?.language),
                _ => None,
            })
        });
        let is_kernel = line.storage == Storage::Kernel;
        let language = declared.or(line.language).or(is_kernel.then_some(Language::C));
        let is_malloced = language == Some(Language::C) && line.storage == Storage::Heap;
        // The kernel has a macro for this, which gives one line.
        let spacing = if is_kernel { size } else { size.paired() };
        Self { language, is_kernel, is_malloced, spacing }
    }

    pub fn spaced(self, spacing: LineSize) -> Self {
        Self { spacing, ..self }
    }

    pub fn is(self, language: Language) -> bool {
        self.language == Some(language)
    }

    /// Returns whether the language can align data. Otherwise only padding keeps things apart.
    pub fn can_align(self) -> bool {
        !self.is(Language::Go) && !self.is(Language::Fortran)
    }

    pub fn member(self, declaration: &Declaration) -> String {
        let Declaration { name, ty, suffix, .. } = declaration;
        let gap = if ty.ends_with(['*', '&']) || name.is_empty() { "" } else { " " };
        match self.language {
            Some(Language::Rust) if is_in_tuple(declaration) => format!("{ty},"),
            Some(Language::Rust) => format!("{name}: {ty},"),
            Some(Language::Go) => format!("{name} {ty}"),
            Some(Language::Fortran) => format!("{ty} :: {name}{suffix}"),
            _ => format!("{ty}{gap}{name}{suffix};"),
        }
    }

    pub fn variable(self, declaration: &Declaration) -> String {
        let Declaration { name, ty, .. } = declaration;
        match self.language {
            Some(Language::Rust) => format!("static {name}: {ty}"),
            Some(Language::Go) => format!("var {name} {ty}"),
            _ => self.member(declaration),
        }
    }

    /// Adds an alignment to a declaration in C, in C++ or in the kernel.
    pub fn aligned(self, declared: &str, bytes: u64) -> String {
        match self.is_kernel && bytes == self.spacing.bytes() {
            true => format!("{} {};", declared.trim_end_matches(';'), self.alignment(bytes)),
            false => format!("{} {declared}", self.alignment(bytes)),
        }
    }

    pub fn alignment(self, bytes: u64) -> String {
        match self.language {
            _ if self.is_kernel && bytes == self.spacing.bytes() => {
                "____cacheline_aligned_in_smp".into()
            }
            Some(Language::Cpp) => format!("alignas({bytes})"),
            Some(Language::Rust) => format!("#[repr(align({bytes}))]"),
            Some(Language::Java) => "@Contended".into(),
            _ => format!("_Alignas({bytes})"),
        }
    }

    /// Declares a member that is only padding. `number` tells it from the struct's other padding.
    pub fn padding(self, number: usize) -> String {
        match self.language {
            Some(Language::Rust) => format!("_padding_{number}: [u8; {}],", self.spacing),
            Some(Language::Go) => format!("_ [{}]byte", self.spacing),
            Some(Language::Fortran) => format!("integer(1) :: padding_{number}({})", self.spacing),
            _ => format!("char padding_{number}[{}];", self.spacing),
        }
    }

    pub fn comment(self, text: &str) -> String {
        format!("{} {text}", if self.is(Language::Fortran) { "!" } else { "//" })
    }

    /// Returns a struct's first and last lines. C and C++ put its stated `alignment` before its
    /// name.
    pub fn brackets(self, record: &Record, alignment: Option<u64>) -> [String; 2] {
        let attribute = alignment.and_then(|bytes| match self.language? {
            Language::C => Some(format!("__attribute__((aligned({bytes})))")),
            Language::Cpp => Some(self.alignment(bytes)),
            _ => None,
        });
        let keyword = if record.is_class { "class" } else { "struct" };
        let words = [keyword, attribute.as_deref().unwrap_or_default(), &record.name];
        let head = Vec::from_iter(words.into_iter().filter(|word| !word.is_empty())).join(" ");
        let is_tuple = record.members.first().is_some_and(|it| is_in_tuple(&it.declaration));
        match self.language {
            Some(Language::Go) if record.name.is_empty() => ["struct {".into(), "}".into()],
            Some(Language::Go) => [format!("type {} struct {{", record.name), "}".into()],
            Some(Language::Fortran) => [format!("type :: {}", record.name), "end type".into()],
            Some(Language::Rust) if is_tuple => [head + "(", ");".into()],
            Some(Language::Rust | Language::Java) => [head + " {", "}".into()],
            _ => [head + " {", "};".into()],
        }
    }

    /// Wraps a type of so many bytes in one that has cache lines of its own. Returns that type and
    /// its size.
    pub fn wrapped(self, ty: &str, bytes: u64) -> Option<(String, u64)> {
        let (size, whole) = (self.spacing, bytes.checked_next_multiple_of(self.spacing.bytes())?);
        Some(match self.language? {
            Language::C if self.is_kernel => {
                (format!("struct {{ {ty} value; }} ____cacheline_aligned_in_smp"), whole)
            }
            Language::C => (format!("struct {{ _Alignas({size}) {ty} value; }}"), whole),
            Language::Cpp => (format!("Padded<{ty}>"), whole),
            Language::Rust => {
                (format!("CachePadded<{ty}>"), bytes.checked_next_multiple_of(CACHE_PADDED_BYTES)?)
            }
            Language::Go => (
                format!("struct {{ value {ty}; _ [{size}]byte }}"),
                bytes.checked_add(size.bytes())?,
            ),
            Language::Java | Language::Fortran => return None,
        })
    }

    /// Returns what has to be declared before the result of [`Self::wrapped`] can be used.
    pub fn wrapper(self) -> Option<String> {
        let size = self.spacing;
        match self.language? {
            Language::Cpp => {
                Some(format!("template <class T> struct alignas({size}) Padded {{ T value; }};"))
            }
            Language::Rust => Some("use crossbeam_utils::CachePadded;".into()),
            _ => None,
        }
    }

    /// Says how to start a new cache line at each of `fields`.
    pub fn start_lines_at(self, fields: &str) -> String {
        let size = self.spacing;
        match self.language {
            Some(Language::C | Language::Cpp) => {
                format!("declare {fields} {}{}", self.alignment(size.bytes()), self.allocation())
            }
            Some(Language::Rust) => format!(
                "mark the struct #[repr(C)], and put a field of an empty #[repr(align({size}))] \
                 struct before {fields}. Wrapping each written field in crossbeam's CachePadded \
                 does as well"
            ),
            Some(Language::Go) => format!("put a `_ [{size}]byte` field before {fields}"),
            Some(Language::Java) => format!("mark {fields} {CONTENDED}"),
            _ => format!("put {size} bytes of padding before {fields}"),
        }
    }

    /// Says how to give each object of a struct cache lines of its own.
    pub fn align_struct(self, name: &str) -> String {
        let (size, alignment) = (self.spacing, self.alignment(self.spacing.bytes()));
        match self.language {
            Some(Language::C) => {
                format!("declare the first field of {name} {alignment}{}", self.allocation())
            }
            Some(Language::Cpp) => format!("declare {name} {alignment}"),
            Some(Language::Rust) => {
                format!("mark {name} {alignment}, or wrap it in crossbeam's CachePadded")
            }
            Some(Language::Go) => format!("end {name} with a `_ [{size}]byte` field"),
            Some(Language::Java) => format!("mark {name} {CONTENDED}"),
            Some(Language::Fortran) => format!("end {name} with {size} bytes of padding"),
            None => format!("give {name} an alignment of {size}"),
        }
    }

    /// Says how to give cache lines of its own to a type that is not the user's, or is unknown.
    pub fn wrap(self) -> String {
        let size = self.spacing;
        match self.language {
            _ if self.is_kernel => "use per-CPU data, or ____cacheline_aligned_in_smp".into(),
            Some(Language::C) => {
                format!("use a struct whose first field is _Alignas({size}){}", self.allocation())
            }
            Some(Language::Cpp) => format!("use a struct declared alignas({size})"),
            Some(Language::Rust) => {
                format!("use crossbeam's CachePadded, or a #[repr(align({size}))] struct")
            }
            Some(Language::Go) => format!("use a struct that ends in a `_ [{size}]byte` field"),
            Some(Language::Java) => format!("mark the class {CONTENDED}"),
            Some(Language::Fortran) => format!(
                "add a first dimension that is {size} bytes long, and use only its first element"
            ),
            None => format!("give its type an alignment of {size}"),
        }
    }

    fn allocation(self) -> String {
        let size = self.spacing;
        let advice =
            format!(", and use aligned_alloc({size}, ..) for it in place of malloc or calloc");
        if self.is_malloced { advice } else { String::new() }
    }
}

/// Returns whether a member is a field of a Rust tuple, which rustc calls `__0`, `__1` and so on.
pub fn is_in_tuple(member: &Declaration) -> bool {
    member.name.strip_prefix("__").is_some_and(|digits| digits.parse::<u32>().is_ok())
}
