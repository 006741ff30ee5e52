//! Where names may come from.

use std::path::PathBuf;

use c2c_model::{Geometry, Origin};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub debug_dirs: Vec<PathBuf>,
    pub vmlinux: Option<PathBuf>,
    pub origin: Origin,
    pub geometry: Geometry,
}
