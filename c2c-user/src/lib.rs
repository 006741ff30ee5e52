//! The `c2c-live` binary: its flags, live runs, replays and `doctor`.
//!
//! It only wires the other crates together. Its flags, exit codes and JSON are its interface.

#[cfg(test)]
mod benches;
mod cli;
mod doctor;
mod live;
mod replay;
mod save_key;

pub use cli::main;
