//! The function and source line of an instruction.

use std::path::Path;

use blazesym::symbolize::CodeInfo;
use c2c_model::CodeName;
use c2c_model::{Language, Text};

use super::binary::Binary;
use crate::wire::Depth;

/// Parts of the source paths of standard libraries, and of the kernel's atomics.
const LIBRARY_PATHS: [&str; 16] = [
    "/rustc/",
    "/rust/deps/",
    "/rustlib/src/",
    "/crossbeam-utils-",
    "/portable-atomic-",
    "/include/c++/",
    "/c++/v1/",
    "/lib/gcc/",
    "/lib/clang/",
    "/usr/include/",
    "/boost/atomic/",
    "/libstdc++-v3/",
    "/include/asm/",
    "/include/asm-generic/",
    "/include/linux/atomic/",
    "/include/linux/compiler",
];
const GO_LIBRARY: [&str; 5] = [
    "sync.",
    "sync/atomic.",
    "internal/sync.",
    "runtime/internal/atomic.",
    "internal/runtime/atomic.",
];

struct Frame<'a> {
    function: &'a str,
    place: Option<&'a CodeInfo<'a>>,
}

impl Frame<'_> {
    fn is_library(&self) -> bool {
        let path = self.place.map(CodeInfo::to_path).unwrap_or_default();
        let path = path.to_string_lossy();
        LIBRARY_PATHS.iter().any(|part| path.contains(part))
            || GO_LIBRARY.iter().any(|package| self.function.starts_with(package))
    }

    fn file(&self) -> Option<&Path> {
        Some(Path::new(&self.place?.file))
    }

    fn source(&self) -> Option<Text> {
        // Line 0 is a compiler's way to say that it does not know.
        let line = self.place?.line.filter(|&line| line > 0)?;
        Some(format!("{}:{line}", self.file()?.file_name()?.display()).into())
    }

    fn language(&self) -> Option<Language> {
        match self.file()?.extension()?.to_str()? {
            "c" => Some(Language::C),
            "cc" | "cpp" | "cxx" | "C" | "hh" | "hpp" | "tcc" => Some(Language::Cpp),
            "rs" => Some(Language::Rust),
            "go" => Some(Language::Go),
            _ => None,
        }
    }
}

pub fn name(binary: &Binary, address: u64, depth: Depth) -> CodeName {
    let instruction = binary.instruction(address);
    let mut name = CodeName {
        operand_size: instruction.and_then(|it| it.accessed_bytes()),
        operand_kind: instruction.and_then(|it| it.memory?.access),
        language: binary.language(),
        ..CodeName::default()
    };
    let Some(symbol) = (depth == Depth::Everything).then(|| binary.frames(address)).flatten()
    else {
        name.symbol = binary.symbol(address).map(|symbol| Text::from(&*symbol.name));
        name.unnamed = Some(binary.undescribed());
        return name;
    };
    let outermost = Frame { function: &symbol.name, place: symbol.code_info.as_deref() };
    let inlined = symbol
        .inlined
        .iter()
        .map(|call| Frame { function: &call.name, place: call.code_info.as_ref() });
    let mut frames: Vec<_> = std::iter::once(outermost).chain(inlined).collect();
    let own = frames.iter().rposition(|frame| !frame.is_library());
    name.in_library = own.is_none();
    frames.truncate(own.unwrap_or(0) + 1);
    name.language = frames.iter().rev().find_map(Frame::language).or(name.language);
    if let Some(frame) = frames.pop() {
        name.symbol = Some(frame.function).filter(|function| !function.is_empty()).map(Text::from);
        name.source = frame.source();
    }
    name.inlined_into = frames.iter().rev().map(|frame| frame.function.into()).collect();
    name
}
