//! Perf events, BPF programs and their maps.

pub mod hardware;
