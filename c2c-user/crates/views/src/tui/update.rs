//! What passes between the view and whatever feeds it.

use std::sync::Arc;
use std::time::Duration;

use c2c_model::{Text, ViewPeriod};
use c2c_report::Report;

use crate::Tables;

/// A new report for the view to show.
#[derive(Clone, Debug)]
pub struct Update {
    pub report: Arc<Report>,
    pub span: ViewPeriod,
    /// This is unset if the report comes from a file.
    pub live: Option<Live>,
    /// The outcome of [`Request::Save`].
    pub message: Option<Text>,
}

/// How long a live run has gone on, and what the profiler itself uses.
#[derive(Clone, Copy, Debug)]
pub struct Live {
    pub elapsed: Duration,
    /// This is a share of one core.
    pub own_cpu_percent: f64,
    pub own_memory_bytes: u64,
}

/// What the view asks of the run that feeds it.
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
