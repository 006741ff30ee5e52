//! The library behind the `c2c-live` binary. Its flags, exit codes and JSON are the interface.

mod capture;
mod cli;
mod demo;
mod doctor;
mod launch;
mod live;
mod machine;
mod model;
mod names;
mod perf_data;
mod perf_record;
mod profile;
mod report;
mod tui;

pub use cli::main;
