//! What the BPF programs and user space must agree on, compiled for both sides.

#![cfg_attr(not(test), no_std)]

pub mod class;
pub mod copy;
pub mod layout;
pub mod parallel;
pub mod recipe;
