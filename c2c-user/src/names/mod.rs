//! Names for code and data.

mod query;

pub use query::{Code, CodeName, DataName, DataQuery, FieldQuery, Place};
