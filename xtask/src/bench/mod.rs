//! Speed and memory, each beside its baseline.

mod report;

use anyhow::Result;

use crate::shell::release_binary;

pub fn run() -> Result<()> {
    report::run(&release_binary()?)
}
