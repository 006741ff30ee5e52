//! What each of the three tables holds.

pub mod findings;
pub mod functions;
pub mod lines;
