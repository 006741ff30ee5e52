//! Starts a command, and creates output files, as the user who called sudo. Also raises our own
//! limits and priority, which the command must not inherit, gives up capabilities, and sets up our
//! allocator.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

#![allow(unsafe_code, reason = "changing the ids or priority of one thread needs raw system calls")]

#[cfg(target_env = "gnu")]
mod allocator;
mod caller;
mod capabilities;
mod command;
mod inheritance;
mod output;
mod priority;

#[cfg(target_env = "gnu")]
pub use allocator::return_large_blocks;
pub use caller::Caller;
#[cfg(target_feature = "crt-static")]
pub use caller::use_local_accounts_only;
pub use capabilities::Capabilities;
pub use command::{Launched, Streams};
pub use inheritance::Inheritance;
pub use output::Output;
pub use priority::{Niceness, Priority};
