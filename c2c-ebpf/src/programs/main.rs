//! The BPF programs. On any other target this is an empty binary, so that the workspace builds.

#![cfg_attr(target_arch = "bpf", no_std, no_main)]
#![allow(unsafe_code, reason = "BPF helpers and map values are raw pointers")]

#[cfg(target_arch = "bpf")]
mod copies;
#[cfg(target_arch = "bpf")]
mod entry;
#[cfg(target_arch = "bpf")]
mod hardware;
#[cfg(target_arch = "bpf")]
mod maps;
#[cfg(target_arch = "bpf")]
mod memory;
#[cfg(target_arch = "bpf")]
mod resolve;
#[cfg(target_arch = "bpf")]
mod rows;
#[cfg(target_arch = "bpf")]
mod task;
#[cfg(target_arch = "bpf")]
mod timer;

#[cfg(not(target_arch = "bpf"))]
fn main() {}
