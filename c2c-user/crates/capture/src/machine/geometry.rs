//! The sizes of this machine's cache lines and pages.

use c2c_model::{Geometry, LineSize};

use super::host::ArmCore;

pub fn read() -> Geometry {
    let path = "/sys/devices/system/cpu/cpu0/cache/index0/coherency_line_size";
    let listed = std::fs::read_to_string(path).ok().and_then(|text| text.trim().parse().ok());
    // A VM need not describe its caches, but the C library can still ask the CPU.
    // SAFETY: the call takes only an integer.
    let asked = || unsafe { libc::sysconf(libc::_SC_LEVEL1_DCACHE_LINESIZE) }.try_into().ok();
    let bytes = ArmCore::read().and_then(ArmCore::line_bytes).or(listed).or_else(asked);
    Geometry { line: LineSize::reported(bytes.unwrap_or(0)), page_bytes: procfs::page_size() }
}
