//! Names code and objects from what a language runtime knows about itself.
//!
//! Each runtime implements [`c2c_symbols::Runtime`]. Go's reads the tables in a binary, and
//! HotSpot's reads the memory of a running JVM. Other JIT code is named from perf map files. This
//! code runs only in the sandboxed parser.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod attach;
mod go;
mod hotspot;
mod memory;
mod perf_map;

pub use attach::{Runtimes, runtime_in_binary};
pub use hotspot::Jvm;
pub use hotspot::classes::type_name;
pub use memory::{BLOCK, BlockReader};
pub use perf_map::PerfMaps;
