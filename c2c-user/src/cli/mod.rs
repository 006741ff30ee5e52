//! Flags, and the commands that they select.

pub mod display;
