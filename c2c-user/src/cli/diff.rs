//! `c2c-live diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use c2c_compare::diff;
use clap::{Args, ValueEnum};

use super::delivery::{announce, percent, print};
use super::files;

// The arguments of `c2c-live diff`.
#[derive(Args, Debug)]
pub struct DiffArgs {
    /// A snapshot from before the change, as -o saves it
    before: PathBuf,
    /// One from after it
    after: PathBuf,
    /// Print the comparison in this form
    #[arg(long, value_enum, value_name = "NAME", default_value_t = DiffFormat::Text)]
    format: DiffFormat,
    /// Exit 3 if new or worse false sharing adds more than this share of an executable's CPU time
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum DiffFormat {
    Text,
    Json,
    Markdown,
}

impl DiffArgs {
    pub fn run(self) -> Result<ExitCode> {
        let inputs = [&self.before, &self.after].map(|path| ("the input", &**path));
        files::keep_apart(&[files::standard_output()], &inputs)?;
        let (before, after) = (c2c_snapshot::open(&self.before)?, c2c_snapshot::open(&self.after)?);
        let diff = diff::compare(&before, &after);
        print(|out| match self.format {
            DiffFormat::Text => c2c_views::diff::text(&diff, out),
            DiffFormat::Json => c2c_snapshot::write_json(&diff, out),
            DiffFormat::Markdown => c2c_views::diff::markdown(&diff, out),
        })?;
        let judge = |limit| announce(&diff::judge(&diff, &after, limit));
        Ok(self.fail_above.map_or(ExitCode::SUCCESS, judge))
    }
}
