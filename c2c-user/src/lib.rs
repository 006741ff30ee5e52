//! The library behind the `c2c-live` binary. Its flags, exit codes and JSON are the interface.

#[cfg(test)]
mod benches;
mod cli;
mod doctor;
mod footprint;
mod live;
mod replay;
mod save_key;
mod serve;
mod stop;

pub use cli::main;
