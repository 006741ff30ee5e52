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
use c2c_views::{Display, Report, html, markdown, pprof, sarif, tables, words};
use clap::{Args, ValueEnum};

use super::repository::Repository;
use crate::live::FinishedRun;
use crate::save_key::SaveKey;

const GATE_TRIPPED: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Format {
    /// As --stdio
    Text,
    /// As --json
    Json,
    /// One self-contained page, for a colleague
    Html,
    /// For a pull request or a job's summary
    Markdown,
    /// For code scanning, with paths from the root of the current repository
    Sarif,
    /// For `go tool pprof` and flame graphs, with each field as a leaf
    Pprof,
}

#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Output")]
pub struct DeliveryArgs {
    /// Print a text report; the default without a terminal
    #[arg(long, conflicts_with = "json")]
    stdio: bool,
    /// Print a snapshot, in JSON
    #[arg(long)]
    json: bool,
    /// Print the report in this form
    #[arg(long, value_enum, value_name = "NAME", conflicts_with_all = ["stdio", "json"])]
    format: Option<Format>,
    /// Write the report to this file instead; a snapshot, unless a flag gives another form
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
        !(self.chosen_format().is_some() || stats_only || is_dumb) && io::stdout().is_terminal()
    }

    fn chosen_format(&self) -> Option<Format> {
        self.format.or(self.stdio.then_some(Format::Text)).or(self.json.then_some(Format::Json))
    }

    /// The files that it reads or writes.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        [&self.output, &self.accept].into_iter().filter_map(Option::as_deref)
    }

    /// Finds any fault in the files that it names before work begins.
    pub fn prepare(&self, display: Display) -> Result<Delivery> {
        let is_saved = self.output.is_some() && !display.stats_only;
        let terminal = io::stdout().is_terminal() && self.output.is_none();
        ensure!(
            !(terminal && self.format == Some(Format::Pprof)),
            "a pprof profile is binary, and standard output is a terminal. Give -o a file"
        );
        let columns = terminal.then(crossterm::terminal::size).and_then(Result::ok);
        let columns = columns.map(|(columns, _)| columns.into()).filter(|columns| *columns > 0);
        Ok(Delivery {
            format: self.chosen_format().unwrap_or(if is_saved {
                Format::Json
            } else {
                Format::Text
            }),
            shows_view: self.shows_view(display.stats_only),
            output: self.output.as_deref().map(|path| Output::create(path, "-o")).transpose()?,
            limit: self.fail_above,
            accepted: self.accept.as_deref().map(file::open).transpose()?,
            display: Display { columns, ..display },
        })
    }
}

pub struct Delivery {
    format: Format,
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
        } else if self.format != Format::Text && self.output.is_none() {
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
    pub fn view(&self) -> Option<(Display, SaveKey)> {
        let save_key = SaveKey::new(self.output.as_ref().map(|output| output.path().into()));
        self.shows_view.then(|| (self.display.clone(), save_key))
    }

    pub fn deliver(&self, snapshot: Snapshot) -> Result<ExitCode> {
        // The process ends next, which is quicker than freeing it row by row.
        let snapshot = ManuallyDrop::new(Arc::new(snapshot));
        let write = |out: &mut dyn Write| self.write(&snapshot, out);
        match &self.output {
            Some(output) => output.commit(write)?,
            None => print(write)?,
        }
        let Some(limit) = self.limit else { return Ok(ExitCode::SUCCESS) };
        Ok(announce(&gate::judge(&snapshot, limit, self.accepted.as_ref())))
    }

    fn write(&self, snapshot: &Arc<Snapshot>, out: &mut dyn Write) -> io::Result<()> {
        match self.format {
            Format::Json => file::write(snapshot, out),
            Format::Html => html::write(snapshot, &self.display, out),
            Format::Markdown => markdown::write(snapshot, &self.display, out),
            Format::Sarif => {
                let repository = Repository::around_us();
                sarif::write(snapshot, &|path| repository.relative(path.as_ref()), out)
            }
            Format::Pprof => pprof::Profile::of(snapshot).write(out),
            Format::Text => {
                if !self.display.stats_only {
                    words::write(snapshot, &self.display, out)?;
                }
                let report = Report::new(Arc::clone(snapshot), &self.display);
                tables::write(&ManuallyDrop::new(report), out)
            }
        }
    }
}

/// Prints a gate's judgement, and gives the exit status for it.
pub fn announce(judgement: &gate::Judgement) -> ExitCode {
    // The exit status still tells, if this cannot be written.
    let _ = write!(io::stderr(), "{judgement}");
    match judgement.decision {
        gate::Decision::Pass => ExitCode::SUCCESS,
        gate::Decision::Tripped => GATE_TRIPPED.into(),
        gate::Decision::Blind => ExitCode::FAILURE,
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

pub fn percent(text: &str) -> Result<f64> {
    let share = text.strip_suffix('%').unwrap_or(text).parse().unwrap_or(f64::NAN);
    ensure!((0.0..=100.0).contains(&share), "give a percentage from 0 to 100");
    Ok(share)
}
