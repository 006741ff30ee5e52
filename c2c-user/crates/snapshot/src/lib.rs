//! Snapshots, which are reports saved as JSON. docs/snapshot.schema.json describes the format.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod agreement;
mod file;
mod format;
#[cfg(test)]
mod schema;
#[cfg(test)]
mod tests;

pub use file::{
    map_json, open, parse, read_rest, serialize, starts_like_one, to_string, write, write_json,
};
