//! Starts a command, and creates output files, as the user who called sudo.

#![allow(unsafe_code, reason = "changing ids for one thread or one child needs raw system calls")]

mod caller;
mod command;
mod output;

#[cfg(target_feature = "crt-static")]
pub use caller::use_local_accounts_only;
pub use command::{Launched, Streams, raise_descriptor_limit};
pub use output::Output;
