//! The child's work, done in this process, on programs that the tests compile.

mod corpus;
mod program;
