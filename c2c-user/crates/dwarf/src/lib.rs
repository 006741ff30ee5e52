//! Reads types and variables from DWARF debug information.
//!
//! Compilation units load one at a time, as they are needed, and are never freed. Damaged input
//! gives `None`, and every walk has a limit, so that a cycle in the input ends too.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod die;
mod index;
mod layout;
mod reader;
mod record;
mod spelling;
mod types;
mod units;
mod variables;

pub use layout::{Bytes, Leaf, MAX_DEPTH, PathStep, PointerName, overlap};
pub use reader::{SectionReader, located};
pub use types::{Type, TypeShape};
pub use units::{Die, Dwarf};
pub use variables::{LocationBase, VarLocation, Variable};
