//! The sizes of this machine's cache lines and pages.

use c2c_model::{Geometry, LineSize};

/// A VM need not describe its caches, and its lines then have the usual size.
pub fn read() -> Geometry {
    let path = "/sys/devices/system/cpu/cpu0/cache/index0/coherency_line_size";
    let bytes = std::fs::read_to_string(path).ok().and_then(|text| text.trim().parse::<u64>().ok());
    let line = bytes.and_then(|bytes| LineSize::try_from(bytes).ok());
    Geometry { line: line.unwrap_or_default(), page_bytes: procfs::page_size() }
}
