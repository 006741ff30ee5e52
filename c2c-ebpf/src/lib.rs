//! The types and logic that the BPF programs and user space must agree on.
//!
//! This library is compiled for both sides. The programs themselves are in `src/programs`, and are
//! built into the committed object `c2c.bpf.o`.

#![cfg_attr(not(test), no_std)]

pub mod class;
pub mod copy;
pub mod layout;
pub mod parallel;
pub mod recipe;
