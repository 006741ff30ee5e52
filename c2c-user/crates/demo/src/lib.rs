//! The workload behind `c2c-live demo`: one false-sharing bug, and its padded twin.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// The hidden first argument that makes this program run [`work`].
pub const ARGUMENT: &str = "--demo-workload";

/// The bug: each thread has its own counter, but both are in one cache line.
#[repr(C, align(128))]
struct Traffic {
    sent: AtomicU64,
    received: AtomicU64,
}

/// The twin does the same work, and is not reported.
#[repr(C)]
struct PaddedTraffic {
    sent: Padded,
    received: Padded,
}

#[repr(align(128))]
struct Padded(AtomicU64);

static TRAFFIC: Traffic = Traffic { sent: AtomicU64::new(0), received: AtomicU64::new(0) };
static PADDED_TRAFFIC: PaddedTraffic =
    PaddedTraffic { sent: Padded(AtomicU64::new(0)), received: Padded(AtomicU64::new(0)) };

pub fn command() -> Vec<std::ffi::OsString> {
    // Unlike our own path, this one is open to the user who called sudo.
    vec!["/proc/self/exe".into(), ARGUMENT.into()]
}

/// Runs until it is told to end, or the profiler is gone.
pub fn work() -> anyhow::Result<()> {
    let profiler = nix::unistd::getppid();
    nix::sys::prctl::set_name(c"c2c-live-demo")?;
    std::thread::Builder::new().name("sender".into()).spawn(send)?;
    std::thread::Builder::new().name("receiver".into()).spawn(receive)?;
    while nix::unistd::getppid() == profiler {
        std::thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}

#[inline(never)]
fn send() {
    for packet in 0.. {
        TRAFFIC.sent.fetch_add(checksum(packet), Relaxed);
        PADDED_TRAFFIC.sent.0.fetch_add(checksum(packet), Relaxed);
    }
}

#[inline(never)]
fn receive() {
    for packet in 0.. {
        TRAFFIC.received.fetch_add(checksum(packet), Relaxed);
        PADDED_TRAFFIC.received.0.fetch_add(checksum(packet), Relaxed);
    }
}

fn checksum(packet: u64) -> u64 {
    (0..4).fold(black_box(packet), |sum, _| (sum ^ sum >> 7).wrapping_mul(0x9e37_79b9))
}
