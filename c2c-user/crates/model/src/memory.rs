//! The identity of memory, apart from the addresses at which processes have it.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::{FileId, LineSize, MappedFile, Pid, Time};

/// Whose memory something is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    /// One pid between a fork or exec and the next exec.
    Process(Pid, Time),
    /// A hash of the backing object's identity.
    File(u64),
    Kernel,
}

/// Tells apart the private memories that one process has had at one address, such as the variables
/// of an unloaded library and those of the next one. Memory that no file ever backed has the default.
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
    /// The first of the two neighbouring lines that a prefetcher may fetch together.
    pub fn pair(self, size: LineSize) -> Self {
        Self { offset: self.offset & !size.bytes(), ..self }
    }

    /// The other line of its pair.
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
        Self::File(if file.id == FileId::default() {
            FxBuildHasher.hash_one(file)
        } else {
            FxBuildHasher.hash_one((file.id, system_v))
        })
    }
}
