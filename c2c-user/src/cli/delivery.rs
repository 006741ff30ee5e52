//! Where a report goes, in which form, and the gate that judges it.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use c2c_launch::{Output, Streams};
use c2c_model::Text;
use c2c_snapshot::{Snapshot, file, gate};
use c2c_views::{Display, Report, tables, words};
use clap::Args;

use crate::live::FinishedRun;

pub const DEFAULT_SNAPSHOT: &str = "c2c-live.json";
const GATE_TRIPPED: u8 = 3;

#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Output")]
pub struct DeliveryArgs {
    /// Print a text report; the default without a terminal
    #[arg(long, conflicts_with = "json")]
    stdio: bool,
    /// Print a snapshot, in JSON
    #[arg(long)]
    json: bool,
    /// Write the report to this file instead: text with --stdio, otherwise a snapshot
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Exit 3 if false sharing takes more than this share of an executable's CPU time
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,
    /// Let this snapshot's findings through --fail-above
    #[arg(long, value_name = "SNAPSHOT", requires = "fail_above")]
    accept: Option<PathBuf>,
}

impl DeliveryArgs {
    /// To a file, or else to standard output.
    pub fn snapshot(output: Option<PathBuf>) -> Self {
        Self { json: true, output, ..Self::default() }
    }

    pub fn gates(&self) -> bool {
        self.fail_above.is_some()
    }

    /// Whether there is nothing to save or to judge.
    pub fn only_shows(&self) -> bool {
        self.output.is_none() && !self.gates()
    }

    /// Refuses to write over the file that the report is made from.
    pub fn spare(&self, input: &Path) -> Result<()> {
        let file = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let same = self.output.as_deref().and_then(file).is_some_and(|it| Some(it) == file(input));
        ensure!(!same, "-o names the input, which would be lost. Give it another file");
        Ok(())
    }

    pub fn shows_view(&self, stats_only: bool) -> bool {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        !(self.stdio || self.json || stats_only || is_dumb) && io::stdout().is_terminal()
    }

    /// The files that it reads or writes.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        [&self.output, &self.accept].into_iter().filter_map(Option::as_deref)
    }

    /// Finds any fault in the files that it names before work begins.
    pub fn prepare(&self, display: Display) -> Result<Delivery> {
        Ok(Delivery {
            as_text: !self.json && (self.stdio || display.stats_only || self.output.is_none()),
            shows_view: self.shows_view(display.stats_only),
            output: self.output.as_deref().map(|path| Output::create(path, "-o")).transpose()?,
            limit: self.fail_above,
            accepted: self.accept.as_deref().map(file::open).transpose()?,
            display,
        })
    }
}

pub struct Delivery {
    as_text: bool,
    shows_view: bool,
    output: Option<Output>,
    limit: Option<f64>,
    accepted: Option<Snapshot>,
    display: Display,
}

impl Delivery {
    pub fn streams(&self) -> Streams {
        if self.shows_view {
            Streams::Deferred
        } else if !self.as_text && self.output.is_none() {
            Streams::OutputToError
        } else {
            Streams::Inherited
        }
    }

    /// Delivers a live run's report, whatever became of its command or its journal.
    pub fn conclude(&self, finished: FinishedRun) -> Result<ExitCode> {
        let status = self.deliver(finished.snapshot)?;
        let status = finished.failure.map_or(status, ExitCode::from);
        match finished.journal {
            Err(error) if status == ExitCode::SUCCESS => return Err(error),
            Err(error) => log::warn!("{}", Text::from(format!("{error:#}"))),
            Ok(()) => {}
        }
        Ok(status)
    }

    /// The live view's flags, and where its save key writes.
    pub fn view(&self) -> Option<(Display, PathBuf)> {
        let path = self.output.as_ref().map_or(DEFAULT_SNAPSHOT.as_ref(), Output::path);
        self.shows_view.then(|| (self.display.clone(), path.into()))
    }

    pub fn deliver(&self, snapshot: Snapshot) -> Result<ExitCode> {
        // The process ends next, which is quicker than freeing it row by row.
        let snapshot = ManuallyDrop::new(Arc::new(snapshot));
        let write = |out: &mut dyn Write| match self.as_text {
            false => file::write(&snapshot, out),
            true => {
                if !self.display.stats_only {
                    words::write(&snapshot, out)?;
                }
                tables::write(
                    &ManuallyDrop::new(Report::new(Arc::clone(&snapshot), &self.display)),
                    out,
                )
            }
        };
        match &self.output {
            Some(output) => output.commit(write)?,
            None => print(write)?,
        }
        let Some(limit) = self.limit else { return Ok(ExitCode::SUCCESS) };
        let judgement = gate::judge(&snapshot, limit, self.accepted.as_ref());
        // The exit status still tells, if this cannot be written.
        let _ = write!(io::stderr(), "{judgement}");
        Ok(match judgement.decision {
            gate::Decision::Pass => ExitCode::SUCCESS,
            gate::Decision::Tripped => GATE_TRIPPED.into(),
            gate::Decision::Blind => ExitCode::FAILURE,
        })
    }
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

fn percent(text: &str) -> Result<f64> {
    let share = text.strip_suffix('%').unwrap_or(text).parse().unwrap_or(f64::NAN);
    ensure!((0.0..=100.0).contains(&share), "give a percentage from 0 to 100");
    Ok(share)
}
