//! Defines the options for naming.

use std::path::PathBuf;

use c2c_model::{Geometry, RunOrigin};

use crate::debuginfod::settings::Debuginfod;

/// Where names may come from, and what kind of run they are for.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub debug_dirs: Vec<PathBuf>,
    pub debuginfod: Option<Debuginfod>,
    pub vmlinux: Option<PathBuf>,
    pub origin: RunOrigin,
    /// Whether to leave out source text.
    pub no_source: bool,
    pub geometry: Geometry,
}
