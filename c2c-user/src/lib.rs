//! The library behind the `c2c-live` binary. Its flags, exit codes and JSON are the interface.

pub mod capture;
pub mod cli;
mod demo;
mod doctor;
pub mod launch;
pub mod live;
pub mod machine;
pub mod model;
pub mod names;
mod perf_data;
pub mod profile;
pub mod report;
pub mod tui;

pub use cli::main;
