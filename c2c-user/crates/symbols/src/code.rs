//! Finds the function and the source line of an instruction.

use c2c_model::{Author, CodeName, mentions_lock};
use c2c_names_wire::{Depth, Reason};

use crate::binary::ElfBinary;
use crate::source_frame::{SourceFrame, by_frames, by_symbol};

impl ElfBinary {
    /// Names the instruction at an address, reading no more of the binary than `depth` allows.
    pub fn code_name(&self, address: u64, depth: Depth) -> CodeName {
        let frames = match depth {
            Depth::Everything => self.frames(address),
            _ => Err(self.why_unread()),
        };
        let name = match &frames {
            Ok(frames) => by_frames(frames),
            Err(_) => self.symbol(address).map(|it| by_symbol(&it.name)).unwrap_or_default(),
        };
        let instruction = self.instruction(address);
        CodeName {
            operand_size: instruction.and_then(|it| it.accessed_bytes()),
            operand_kind: instruction.and_then(|it| it.memory?.access),
            built: Some(self.elf.modified()),
            language: name.language.or(self.language()),
            author: if self.is_library { Author::Library } else { name.author },
            is_lock: name.is_lock
                || self.is_library && name.symbol.as_deref().is_some_and(mentions_lock),
            unnamed: frames.err(),
            ..name
        }
    }

    /// Returns the function at an address, and then the calls inlined into it there. They come from
    /// DWARF, or else from the tables of a runtime that is linked into the binary.
    pub fn frames(&self, address: u64) -> Result<Vec<SourceFrame>, Reason> {
        if let Some(symbol) = self.symbol_with_lines(address) {
            let calls = symbol.inlined.iter();
            let inlined = calls.map(|it| SourceFrame::new(&it.name, it.code_info.as_ref()));
            let function = SourceFrame::new(&symbol.name, symbol.code_info.as_deref());
            return Ok([function].into_iter().chain(inlined).collect());
        }
        let explain = |why| format!("{} has no names here: {why}", self.name).into();
        match self.runtime_at(address).map_err(explain)? {
            Some(runtime) => runtime.frames(address).map_err(explain),
            None if self.has_lines() => Err(self.no_debug_info()),
            None => Err(self.why_unread()),
        }
    }
}
