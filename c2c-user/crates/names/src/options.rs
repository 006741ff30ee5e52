//! Where names may come from.

use std::path::PathBuf;

use c2c_model::{Address, BuildId};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub debug_dirs: Vec<PathBuf>,
    pub vmlinux: Option<PathBuf>,
    pub origin: Origin,
}

#[derive(Clone, Debug, Default)]
pub enum Origin {
    #[default]
    Live,
    /// Perhaps from another machine: its kernel is named only if these prove a match.
    Recording { kernel_build_id: Option<BuildId>, kernel_anchor: Option<KernelAnchor> },
}

/// Where the kernel was loaded. perf records it as a mapping named `[kernel.kallsyms]SYMBOL`,
/// whose file offset is that symbol's address.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct KernelAnchor {
    pub symbol: String,
    pub address: Address,
}
