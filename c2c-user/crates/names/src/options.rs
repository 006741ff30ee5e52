//! Where names may come from.

use std::path::PathBuf;

use c2c_model::{Geometry, RunOrigin};

use crate::debuginfod::settings::Debuginfod;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub debug_dirs: Vec<PathBuf>,
    pub debuginfod: Option<Debuginfod>,
    pub vmlinux: Option<PathBuf>,
    pub origin: RunOrigin,
    /// Whether to give no source text.
    pub no_source: bool,
    pub geometry: Geometry,
}
