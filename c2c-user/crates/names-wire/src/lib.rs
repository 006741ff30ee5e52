//! The messages between the naming client and its helper processes.
//!
//! The client sends a [`ChildSetup`] once, and then a [`NameRequest`] for each question. The parser
//! runs in a sandbox, so it gets each file by a [`FileRequest`] before it sends its [`Reply`].
//! Paths travel as `OsString`, since they need not be UTF-8.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod files;
mod framing;
mod messages;
mod sites;

pub use files::{
    FileAccess, FileRequest, KernelFile, Opened, path_of, receive_opened, send_opened,
};
pub use framing::{receive, send};
pub use messages::{
    AccessRequest, Artifact, ChildSetup, DataRequest, FrameBase, FrameInfo, FrameRule, HeapObject,
    HeapObjects, MissingFile, NameAnswer, NameRequest, Origins, ParserMessage, PathOffset, Reason,
    Reply, SYSTEM_DEBUG_DIR,
};
pub use sites::{
    CodeSite, Credentials, Depth, FileSource, FsView, Handle, JitSource, RuntimeSource,
};
