//! Hardware samples for unit tests and benchmarks.

#![allow(dead_code, reason = "each crate that includes this uses a part")]

use fastrand::Rng;

pub const L1_LOAD: u64 = 0x102_6810_0142;
pub const LOCAL_HITM: u64 = 0x106_6880_0842;
pub const REMOTE_HITM: u64 = 0x136_6880_0042;
pub const L1_STORE: u64 = 0x1e_0508_0144;

/// One sample in five is on one of 40 lines, at any of 8 offsets and 12 instructions. The rest are
/// scattered over 32 MB, with no HITM. Returns the instruction, address and data source.
pub fn stream(rng: &mut Rng) -> (u64, u64, u64) {
    let ip = 0x40_0000 + 16 * rng.u64(..12);
    match rng.u8(..5) {
        0 => (
            ip,
            0x1000_0000 + 128 * rng.u64(..40) + 8 * rng.u64(..8),
            if ip & 16 == 0 { L1_STORE } else { LOCAL_HITM },
        ),
        _ => (ip, 0x2000_0000 + 8 * rng.u64(..4 << 20), L1_LOAD),
    }
}
