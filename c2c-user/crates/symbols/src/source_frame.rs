//! Names an instruction after its function and the calls that were inlined into it.

use std::path::{Path, PathBuf};

use blazesym::symbolize::CodeInfo;
use c2c_dwarf::located;
use c2c_model::{Author, CodeName, Language, Location, Text, mentions_lock};

/// These are parts of the source paths of standard libraries, and of the kernel's atomics.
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

/// A function, or a call that was inlined into one, with the source line that it has reached.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceFrame {
    pub function: String,
    pub path: Option<PathBuf>,
    pub line: Option<u32>,
}

impl SourceFrame {
    pub(crate) fn new(function: &str, place: Option<&CodeInfo>) -> Self {
        let (path, line) = (place.map(|it| it.to_path().into()), place.and_then(|it| it.line));
        Self { function: function.into(), path, line }
    }

    pub fn author(&self) -> Author {
        let path = self.path.as_deref().map(Path::to_string_lossy).unwrap_or_default();
        match LIBRARY_PATHS.iter().any(|part| path.contains(part)) {
            true => Author::Library,
            false => Author::of(Some(&self.function), None),
        }
    }

    fn location(&self) -> Option<Location> {
        located(self.path.as_ref()?, self.line?)
    }

    fn language(&self) -> Option<Language> {
        match self.path.as_ref()?.extension()?.to_str()? {
            "c" => Some(Language::C),
            "cc" | "cpp" | "cxx" | "C" | "hh" | "hpp" | "tcc" => Some(Language::Cpp),
            "rs" => Some(Language::Rust),
            "go" => Some(Language::Go),
            "f" | "F" | "for" | "f90" | "F90" | "f95" | "f03" | "f08" => Some(Language::Fortran),
            _ => None,
        }
    }
}

/// Names code after the innermost frame that is the user's own. If there is none, it uses the first
/// frame, which is the function itself.
pub fn by_frames(frames: &[SourceFrame]) -> CodeName {
    let own = frames.iter().rposition(|frame| frame.author() == Author::User);
    let Some((outer, [shown, inner @ ..])) = frames.split_at_checked(own.unwrap_or(0)) else {
        return CodeName::default();
    };
    let is_in_lock = inner.iter().any(|frame| mentions_lock(&frame.function));
    let lock = inner.first().filter(|_| is_in_lock && own.is_some());
    let location = shown.location();
    CodeName {
        symbol: Some(&*shown.function).filter(|function| !function.is_empty()).map(Text::from),
        source: location.as_ref().map(|it| format!("{}:{}", it.path.file_name(), it.line).into()),
        location: location.map(Into::into),
        inlined_into: outer.iter().rev().map(|frame| Text::from(&*frame.function)).collect(),
        inlined_lock: lock.map(|it| Text::from(&*it.function)),
        author: shown.author(),
        is_lock: own.is_none() && (is_in_lock || mentions_lock(&shown.function)),
        language: outer.iter().chain([shown]).rev().find_map(SourceFrame::language),
        ..CodeName::default()
    }
}

pub fn by_symbol(function: &str) -> CodeName {
    by_frames(&[SourceFrame::new(function, None)])
}
