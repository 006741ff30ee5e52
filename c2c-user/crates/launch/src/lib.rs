//! Manages c2c-live as a Unix process.
//!
//! This crate starts a command, and creates output files, as the user who called sudo. It writes to
//! terminals and pipes without waiting for them, and confines our helper processes. It also raises
//! our own limits and priority, which the command must not inherit, gives up capabilities, and sets
//! up our allocator.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

#![allow(unsafe_code, reason = "ids, priorities and signals need raw system calls")]

#[cfg(target_env = "gnu")]
mod allocator;
mod capabilities;
mod command;
mod helper;
mod output;
mod priority;
pub mod queued;
pub mod sandbox;
pub mod signals;
pub mod spool;
mod startup;
mod sudo_user;

#[cfg(target_env = "gnu")]
pub use allocator::return_large_blocks;
pub use capabilities::Capabilities;
pub use command::{Launched, Streams};
pub use helper::{helper, wait_for_hang_up};
pub use output::{Backup, Output};
pub use priority::{Niceness, Priority};
pub use startup::StartupState;
pub use sudo_user::SudoUser;
#[cfg(target_feature = "crt-static")]
pub use sudo_user::use_local_accounts_only;
