//! The function and source line of an instruction.

use std::path::{Path, PathBuf};

use blazesym::symbolize::CodeInfo;
use c2c_model::{Author, CodeName, Language, Location, Text, mentions_lock};

use super::Unnamed;
use super::binary::Binary;
use super::flow::Flows;
use super::go_table::DAMAGED;
use super::primitive::{Primitive, primitive_at};
use super::source::located;
use super::sum;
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

/// A function, or a call that was inlined, at one line.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub function: String,
    pub path: Option<PathBuf>,
    pub line: Option<u32>,
}

impl Frame {
    fn new(function: &str, place: Option<&CodeInfo>) -> Self {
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

/// By the innermost of the frames that is the user's own, or else by the function itself, which is
/// the first.
pub fn by_frames(frames: &[Frame]) -> CodeName {
    let own = frames.iter().rposition(|frame| frame.author() == Author::User);
    let Some((outer, [shown, inner @ ..])) = frames.split_at_checked(own.unwrap_or(0)) else {
        return CodeName::default();
    };
    let is_in_lock = inner.iter().any(|frame| mentions_lock(&frame.function));
    let location = shown.location();
    CodeName {
        symbol: Some(&*shown.function).filter(|function| !function.is_empty()).map(Text::from),
        source: location.as_ref().map(|it| format!("{}:{}", it.path.file_name(), it.line).into()),
        location: location.map(Into::into),
        inlined_into: outer.iter().rev().map(|frame| Text::from(&*frame.function)).collect(),
        inlined_lock: inner
            .first()
            .filter(|_| is_in_lock && own.is_some())
            .map(|it| Text::from(&*it.function)),
        author: shown.author(),
        is_lock: own.is_none() && (is_in_lock || mentions_lock(&shown.function)),
        language: outer.iter().chain([shown]).rev().find_map(Frame::language),
        ..CodeName::default()
    }
}

pub fn by_symbol(function: &str) -> CodeName {
    by_frames(&[Frame::new(function, None)])
}

pub fn name(binary: &'static Binary, address: u64, depth: Depth, flows: &mut Flows) -> CodeName {
    let frames = match depth {
        Depth::Everything => frames(binary, address),
        _ => Err(binary.unread()),
    };
    let name = match &frames {
        Ok(frames) => by_frames(frames),
        Err(_) => binary.symbol(address).map(|it| by_symbol(&it.name)).unwrap_or_default(),
    };
    let is_library = binary.is_library;
    let may_be_primitive = name.author == Author::User && !is_library && depth == Depth::Everything;
    let primitive = may_be_primitive.then(|| primitive_at(binary, address, flows)).flatten();
    let instruction = binary.instruction(address);
    CodeName {
        operand_size: instruction.and_then(|it| it.accessed_bytes()),
        operand_kind: instruction.and_then(|it| it.memory?.access),
        sum: instruction.zip(binary.elf.architecture()).and_then(|(it, architecture)| {
            sum::of(&it, |address| binary.instruction(address), architecture.conventions())
        }),
        built: Some(binary.elf.modified()),
        language: name.language.or(binary.language()),
        author: match primitive {
            Some(_) => Author::Primitive,
            None if is_library => Author::Library,
            None => name.author,
        },
        is_lock: name.is_lock
            || primitive == Some(Primitive::Acquires)
            || is_library && name.symbol.as_deref().is_some_and(mentions_lock),
        unnamed: frames.err(),
        ..name
    }
}

pub fn frames(binary: &Binary, address: u64) -> Result<Vec<Frame>, Unnamed> {
    if let Some(symbol) = binary.frames(address) {
        let inlined = symbol.inlined.iter().map(|it| Frame::new(&it.name, it.code_info.as_ref()));
        let function = Frame::new(&symbol.name, symbol.code_info.as_deref());
        return Ok([function].into_iter().chain(inlined).collect());
    }
    let unread = |why| format!("{} has no names here: {why}", binary.name);
    match binary.go_table().transpose().map_err(unread)? {
        Some(table) if table.covers(address) => {
            Ok(table.frames(address).ok_or(DAMAGED).map_err(unread)?)
        }
        _ if binary.has_frames() => Err(binary.undescribed()),
        _ => Err(binary.unread()),
    }
}
