//! The lock that keeps other work of ours off the cores while something measures contention.

use std::path::PathBuf;

pub fn path() -> PathBuf {
    std::env::temp_dir().join(format!("c2c-live-tests-{}.lock", nix::unistd::geteuid()))
}
