//! The library behind the `c2c-live` binary.

pub mod capture;
pub mod cli;
pub mod machine;
pub mod model;
pub mod names;
pub mod profile;
pub mod report;
pub mod tui;
