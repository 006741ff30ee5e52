//! The identity of memory, apart from the addresses at which processes have it.

use std::hash::BuildHasher;

use c2c_model::{Address, FileId, Mapping, Pid, Time};
use rustc_hash::FxBuildHasher;

/// Whose memory something is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    /// One pid between a fork or exec and the next exec.
    Process(Pid, Time),
    /// A hash of the backing object's identity.
    File(u64),
    Kernel,
}

/// A byte of memory, whatever address it is mapped at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Spot {
    pub owner: Owner,
    pub offset: u64,
}

impl Spot {
    /// The start of the 128-byte pair of lines that a prefetcher may fetch together.
    pub fn pair(self) -> Self {
        Self { offset: self.offset & !127, ..self }
    }

    pub(super) fn in_file(mapping: &Mapping, address: Address) -> Option<Self> {
        let file = mapping.file()?;
        // System V segments are numbered apart from the other objects of their file system.
        let system_v = file.path.as_os_str().as_encoded_bytes().starts_with(b"/SYSV");
        let identity = if file.id == FileId::default() {
            FxBuildHasher.hash_one(file)
        } else {
            FxBuildHasher.hash_one((file.id, system_v))
        };
        Some(Self { owner: Owner::File(identity), offset: mapping.file_offset(address) })
    }
}
