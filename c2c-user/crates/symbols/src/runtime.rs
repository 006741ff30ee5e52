//! The interface to language runtimes, which `c2c-runtimes` implements.

use std::ops::Range;

use c2c_model::{CodeName, LineSize, ObjectCopy};
use c2c_names_wire::{FrameRule, HeapObjects, Reason};

use crate::source_frame::{SourceFrame, by_frames};

/// A language runtime that describes its own code and objects, where ELF and DWARF do not.
///
/// An implementation reads either tables in a binary, as for Go, or the memory of a running
/// process, as for HotSpot. Addresses are the linker's in the first case, and the process's in the
/// second. Whatever it reads is untrusted, and an error says why there is no answer.
pub trait Runtime {
    /// Returns whether the code at an address is the runtime's to describe.
    fn covers(&self, _address: u64) -> bool {
        true
    }

    /// Returns the function at an address, and then the calls inlined into it there.
    fn frames(&self, address: u64) -> Result<Vec<SourceFrame>, Reason>;

    /// Names the instruction at an address.
    fn code_name(&self, address: u64) -> Result<CodeName, Reason> {
        Ok(by_frames(&self.frames(address)?))
    }

    /// Returns the addresses that the function at an address occupies.
    fn function_at(&self, _address: u64) -> Option<Range<u64>> {
        None
    }

    /// Returns how to unwind from the code at an address to its caller.
    fn frame_rule(&self, address: u64) -> Option<FrameRule>;

    /// Finds the objects in each copy of the memory around an access.
    fn objects(&self, copies: &[ObjectCopy], _line: LineSize) -> Vec<Result<HeapObjects, Reason>> {
        vec![Err("this runtime does not describe its objects".into()); copies.len()]
    }
}
