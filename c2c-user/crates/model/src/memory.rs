//! The identity of memory, apart from the addresses at which processes have it.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::{FileId, LineSize, MappedFile, Pid, Time};

/// Whose memory something is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    /// A process, by its pid and the time of the fork or exec that began it.
    Process(Pid, Time),
    /// A shared file or segment, by a hash of its identity.
    File(u64),
    Kernel,
}

/// Tells apart the private memories that one process has had at one address, such as the variables
/// of an unloaded library and those of the next one. Memory that no file ever backed has the
/// default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Generation(u32);

impl Generation {
    pub(crate) fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }
}

/// A cache line, whatever address it is mapped at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemoryLine {
    pub owner: Owner,
    pub offset: u64,
    pub generation: Generation,
}

impl MemoryLine {
    /// Returns the first of the two neighbouring lines that a prefetcher may fetch together.
    pub fn pair(self, size: LineSize) -> Self {
        Self { offset: self.offset & !size.bytes(), ..self }
    }

    /// Returns the other line of its pair.
    pub fn partner(self, size: LineSize) -> Self {
        Self { offset: self.offset ^ size.bytes(), ..self }
    }
}

/// An instruction, whatever address it is mapped at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CodePlace {
    pub owner: Owner,
    pub offset: u64,
}

impl Owner {
    pub(crate) fn of_file(file: &MappedFile) -> Self {
        // System V segments are numbered apart from the other objects of their file system.
        let system_v = file.path.as_os_str().as_encoded_bytes().starts_with(b"/SYSV");
        match file.id == FileId::default() {
            true => Self::File(FxBuildHasher.hash_one(file)),
            false => Self::File(FxBuildHasher.hash_one((file.id, system_v))),
        }
    }
}
