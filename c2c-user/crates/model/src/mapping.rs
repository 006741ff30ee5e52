//! A range of a process's address space, and what backs it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Address, Text};

/// A range of a process's address space, as one line of `/proc/PID/maps` describes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mapping {
    pub start: Address,
    pub end: Address,
    /// The offset of `start` in the backing file.
    pub offset: u64,
    pub shared: bool,
    pub executable: bool,
    pub memory: Memory,
}

impl Mapping {
    pub fn contains(&self, address: Address) -> bool {
        (self.start..self.end).contains(&address)
    }

    pub fn file_offset(&self, address: Address) -> u64 {
        address.0.wrapping_sub(self.start.0).wrapping_add(self.offset)
    }

    /// Returns whether an address that is in both mappings means the same in each.
    pub fn is_same_memory(&self, other: &Self) -> bool {
        (&self.memory, self.shared, self.executable)
            == (&other.memory, other.shared, other.executable)
            && (self.file().is_none() || self.file_offset(other.start) == other.offset)
    }

    /// Returns whether an address in both mappings can still hold the same variable: neither has a
    /// file, or both have it at the same place. The kernel's records and /proc can differ on a
    /// file's device and path.
    pub(crate) fn holds_same_data(&self, other: &Self) -> bool {
        match (self.file(), other.file()) {
            (None, None) => true,
            (Some(own), Some(its)) => {
                (own.id.inode, &own.build_id) == (its.id.inode, &its.build_id)
                    && (own.id.inode != 0 || own.path == its.path)
                    && self.file_offset(other.start) == other.offset
            }
            _ => false,
        }
    }

    pub fn is_code_of_file(&self) -> bool {
        self.executable && self.file().is_some()
    }

    pub fn file(&self) -> Option<&Arc<MappedFile>> {
        match &self.memory {
            Memory::File(file) => Some(file),
            _ => None,
        }
    }
}

/// What backs a [`Mapping`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// Shared anonymous memory and System V segments are files too, with an inode each.
    File(Arc<MappedFile>),
    Heap,
    Stack,
    Anonymous,
}

impl Memory {
    /// Reads a mapping's name as /proc and perf's records give it.
    pub fn named(name: PathBuf, id: FileId, build_id: Option<BuildId>) -> Self {
        match name.as_os_str().as_encoded_bytes() {
            b"[heap]" => Self::Heap,
            b"[stack]" => Self::Stack,
            b"" | b"//anon" | [b'[', b'a', b'n', b'o', b'n', b':', ..] => Self::Anonymous,
            _ => Self::File(Arc::new(MappedFile { id, path: name, build_id })),
        }
    }
}

/// A file that a process has mapped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MappedFile {
    pub id: FileId,
    /// The path as the target sees it. Pseudo-files such as `[vdso]` keep their brackets.
    pub path: PathBuf,
    /// It is known only for a recording. A live run holds the file itself open.
    pub build_id: Option<BuildId>,
}

impl MappedFile {
    pub fn name(&self) -> Text {
        self.path.file_name().unwrap_or(self.path.as_os_str()).as_encoded_bytes().into()
    }

    pub fn is_jvm(&self) -> bool {
        self.name().starts_with(crate::JVM_LIBRARY)
    }
}

/// A file's device and inode. They are all zero where a recording gives a build id in their place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId {
    pub major: u32,
    pub minor: u32,
    pub inode: u64,
}

/// The hash that a linker puts in a binary, which ties the binary to its debug file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct BuildId(
    #[serde(with = "hex")]
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    pub Vec<u8>,
);

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(&self.0))
    }
}
