//! What passes between the view and whatever feeds it.

use std::sync::Arc;
use std::time::Duration;

use c2c_model::{Text, ViewPeriod};
use c2c_report::Report;

use crate::Tables;

#[derive(Clone, Debug)]
pub struct Update {
    pub report: Arc<Report>,
    pub span: ViewPeriod,
    /// Unset for a file.
    pub live: Option<Live>,
    /// The outcome of [`Request::Save`].
    pub message: Option<Text>,
}

#[derive(Clone, Copy, Debug)]
pub struct Live {
    pub elapsed: Duration,
    /// Of one core.
    pub own_cpu_percent: f64,
    pub own_memory_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Show(ViewPeriod),
    Save,
}

/// An update, laid out under the display flags.
pub struct Shown {
    pub update: Update,
    pub tables: Arc<Tables>,
}
