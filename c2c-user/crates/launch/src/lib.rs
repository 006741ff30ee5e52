//! What c2c-live does as a process. It starts a command, and creates output files, as the user who
//! called sudo. It writes to terminals and pipes without waiting for them, and confines its helper
//! processes. It also raises our own limits and priority, which the command must not inherit, gives
//! up capabilities, and sets up our allocator.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

#![allow(unsafe_code, reason = "ids, priorities and signals need raw system calls")]

#[cfg(target_env = "gnu")]
mod allocator;
mod caller;
mod capabilities;
mod command;
mod helper;
mod inheritance;
pub mod outlet;
mod output;
mod priority;
pub mod sandbox;
pub mod signals;
pub mod spool;

#[cfg(target_env = "gnu")]
pub use allocator::return_large_blocks;
pub use caller::Caller;
#[cfg(target_feature = "crt-static")]
pub use caller::use_local_accounts_only;
pub use capabilities::Capabilities;
pub use command::{Launched, Streams};
pub use helper::{helper, wait_for_hang_up};
pub use inheritance::Inheritance;
pub use output::{Output, SetAside};
pub use priority::{Niceness, Priority};
