//! Defines the state that the client shares with its worker thread.

use std::sync::{Arc, Condvar, Mutex};

use crate::answers::Answers;
use crate::debuginfod::Downloads;
use crate::open_files::OpenFiles;

/// The open files, the answers and the downloads, which every clone of the client shares with the
/// worker thread.
#[derive(Default)]
pub struct ClientState {
    pub open_files: Mutex<OpenFiles>,
    pub answers: Mutex<Answers>,
    /// This is notified when the last answer is in, and when someone starts to wait for it.
    pub changed: Condvar,
    pub downloads: Option<Arc<Downloads>>,
}
