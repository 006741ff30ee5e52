//! How serde encodes the types of other crates that it cannot take as they are.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A path need not be UTF-8.
pub mod path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use super::*;

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}

pub mod class {
    use c2c_ebpf::class::Class;

    use super::*;

    pub fn serialize<S: Serializer>(class: &Class, serializer: S) -> Result<S::Ok, S::Error> {
        bytemuck::cast::<_, u16>(*class).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Class, D::Error> {
        u16::deserialize(deserializer).map(bytemuck::cast)
    }
}

/// Bytes, which are hexadecimal text in JSON.
pub mod hexadecimal {
    use super::*;

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => hex::serialize(bytes, serializer),
            false => bytes.serialize(serializer),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        match deserializer.is_human_readable() {
            true => hex::deserialize(deserializer),
            false => Vec::deserialize(deserializer),
        }
    }
}
