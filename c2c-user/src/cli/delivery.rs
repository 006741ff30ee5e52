//! Decides where a report goes and in which form, and applies the gate to it.

use std::io::{self, IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use c2c_compare::gate;
use c2c_launch::queued::{self, Wait};
use c2c_launch::spool::Spool;
use c2c_launch::{Output, Streams};
use c2c_model::Text;
use c2c_report::Report;
use c2c_sampling::Target;
use c2c_views::{Display, Tables, html, markdown, pprof, sarif, tables, words};
use clap::{Args, ValueEnum};

use super::files::{self, NamedFile};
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

// The flags that choose a report's form, its file and its gate.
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
    /// Returns the flags that write a snapshot to a file, or else to standard output.
    pub fn snapshot(output: Option<PathBuf>) -> Self {
        Self { json: true, output, ..Self::default() }
    }

    pub fn gates(&self) -> bool {
        self.fail_above.is_some()
    }

    /// Returns whether there is nothing to save or to judge.
    pub fn only_shows(&self) -> bool {
        self.output.is_none() && !self.gates()
    }

    pub fn shows_view(&self, stats_only: bool) -> bool {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        !(self.chosen_format().is_some() || stats_only || is_dumb) && io::stdout().is_terminal()
    }

    fn chosen_format(&self) -> Option<Format> {
        self.format.or(self.stdio.then_some(Format::Text)).or(self.json.then_some(Format::Json))
    }

    /// Finds any fault in the files that it names before work begins. `inputs` are the other files
    /// that the run reads.
    pub fn prepare(
        &self,
        display: Display,
        inputs: &[NamedFile],
        journal: Option<&Path>,
    ) -> Result<Delivery> {
        let output = self.output.as_deref().map_or(files::standard_output(), |path| ("-o", path));
        let journal = journal.map(|path| ("--journal", path));
        let outputs = [&[output], journal.as_slice()].concat();
        let accepted = self.accept.as_deref().map(|path| ("--accept", path));
        files::keep_apart(&outputs, &[inputs, accepted.as_slice()].concat())?;
        let is_saved = self.output.is_some() && !display.stats_only;
        let default = if is_saved { Format::Json } else { Format::Text };
        let terminal = io::stdout().is_terminal() && self.output.is_none();
        ensure!(
            !(terminal && self.format == Some(Format::Pprof)),
            "a pprof profile is binary, and standard output is a terminal. Give -o a file"
        );
        let columns = terminal.then(crossterm::terminal::size).and_then(Result::ok);
        let columns = columns.map(|(columns, _)| columns.into()).filter(|columns| *columns > 0);
        Ok(Delivery {
            format: self.chosen_format().unwrap_or(default),
            shows_view: self.shows_view(display.stats_only),
            output: self.output.as_deref().map(|path| Output::create(path, "-o")).transpose()?,
            limit: self.fail_above,
            accepted: self.accept.as_deref().map(c2c_snapshot::open).transpose()?,
            display: Display { columns, ..display },
            spool: None,
        })
    }
}

/// The output flags once they have been checked, with their files open.
pub struct Delivery {
    format: Format,
    shows_view: bool,
    output: Option<Output>,
    limit: Option<f64>,
    accepted: Option<Report>,
    display: Display,
    /// It holds a launched command's output while the live view has the terminal.
    spool: Option<Spool>,
}

impl Delivery {
    /// Returns where a launched command's output goes.
    pub fn streams(&mut self, target: &Target) -> Result<Streams> {
        if self.shows_view && !target.words().is_empty() {
            let streams = Spool::start().and_then(|spool| self.spool.insert(spool).streams());
            streams.context("cannot set the command's output aside; --stdio does not need to")
        } else if self.format != Format::Text && self.output.is_none() {
            Ok(Streams::OutputToError)
        } else {
            Ok(Streams::Inherited)
        }
    }

    /// Returns the file that a live run's report goes to, unless that would lose a better report.
    pub fn file_for(&self, run: &FinishedRun) -> Option<&Output> {
        self.output.as_ref().filter(|output| !output.would_replace() || self.is_worth_having(run))
    }

    /// Returns whether a run may replace an earlier run's files. It may not if it has failed with
    /// nothing to show.
    fn is_worth_having(&self, run: &FinishedRun) -> bool {
        let is_empty = run.report.findings.is_empty() && run.report.blind.is_some();
        // A gate fails every blind run.
        let has_failed = run.failure.is_some() || run.outcome.is_err() || self.limit.is_some();
        !(is_empty && has_failed)
    }

    /// Delivers a live run's report, whatever became of its command or its journal. The files come
    /// first, since the terminal may be gone.
    pub fn conclude(&self, run: FinishedRun) -> Result<ExitCode> {
        let (file, is_worth_having) = (self.file_for(&run), self.is_worth_having(&run));
        let FinishedRun { report, failure, outcome, journal } = run;
        let report = until_exit(report);
        let saved = file.map_or(Ok(()), |file| file.commit(|out| self.write(&report, out)));
        let journal = journal.map_or(Ok(()), |journal| journal.settle(is_worth_having));
        if let Some(Err(error)) = self.spool.as_ref().map(|spool| print(|out| spool.replay(out))) {
            log::warn!("the command's output is not shown: {error:#}");
        }
        self.output.iter().filter(|_| file.is_none()).for_each(Output::say_kept);
        if self.output.is_none() {
            self.print_or_save(&report)?;
        }
        saved.and(outcome)?;
        let status = self.judge(&report);
        let status = failure.map_or(status, ExitCode::from);
        match journal {
            Err(error) if status == ExitCode::SUCCESS => return Err(error),
            Err(error) => log::warn!("{}", Text::from(format!("{error:#}"))),
            Ok(()) => {}
        }
        Ok(status)
    }

    /// Prints the report. If the view's terminal is no longer read, it saves a snapshot instead, as
    /// the save key would.
    fn print_or_save(&self, report: &Arc<Report>) -> Result<()> {
        let has_stalled = |error: &anyhow::Error| {
            error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::TimedOut)
        };
        match (print(|out| self.write(report, out)), self.view()) {
            (Err(error), Some((_, mut save_key))) if has_stalled(&error) => {
                let path = save_key.save(report)?.display();
                log::warn!("nothing reads the terminal; saved {path}");
                Ok(())
            }
            (printed, _) => printed,
        }
    }

    /// Returns the live view's flags and its save key, if the view is to be shown.
    pub fn view(&self) -> Option<(Display, SaveKey)> {
        let file = self.output.as_ref().filter(|output| !output.is_stream());
        let save_key = SaveKey::new(file.map(|file| file.path().into()));
        self.shows_view.then(|| (self.display.clone(), save_key))
    }

    /// Writes a report that comes from no live run, and returns the gate's exit status.
    pub fn deliver(&self, report: Report) -> Result<ExitCode> {
        let report = until_exit(report);
        let write = |out: &mut dyn Write| self.write(&report, out);
        match &self.output {
            Some(output) => output.commit(write)?,
            None => print(write)?,
        }
        Ok(self.judge(&report))
    }

    fn judge(&self, report: &Report) -> ExitCode {
        let judge = |limit| announce(&gate::judge(report, limit, self.accepted.as_ref()));
        self.limit.map_or(ExitCode::SUCCESS, judge)
    }

    fn write(&self, report: &Arc<Report>, out: &mut dyn Write) -> io::Result<()> {
        match self.format {
            Format::Json => c2c_snapshot::write(report, out),
            Format::Html => html::write(report, &self.display, out),
            Format::Markdown => markdown::write(report, &self.display, out),
            Format::Sarif => {
                let repository = Repository::around_us();
                sarif::write(report, &|path| repository.relative(path.as_ref()), out)
            }
            Format::Pprof => pprof::StackProfile::of(report).write(out),
            Format::Text => {
                if !self.display.stats_only {
                    words::write(report, &self.display, out)?;
                }
                let tables = Tables::new(Arc::clone(report), &self.display);
                tables::write(&ManuallyDrop::new(tables), out)
            }
        }
    }
}

/// Keeps a report from being freed. The process ends next, which is quicker than freeing it row by
/// row.
fn until_exit(report: Report) -> ManuallyDrop<Arc<Report>> {
    ManuallyDrop::new(Arc::new(report))
}

/// Prints a gate's judgement, and gives the exit status for it.
pub fn announce(judgement: &gate::Judgement) -> ExitCode {
    // The exit status still tells, if this cannot be written.
    let _ = queued::stderr().write_all(judgement.to_string().as_bytes());
    match judgement.decision {
        gate::Decision::Pass => ExitCode::SUCCESS,
        gate::Decision::Tripped => GATE_TRIPPED.into(),
        gate::Decision::Blind => ExitCode::FAILURE,
    }
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    // On one terminal, earlier messages come first.
    let _ = queued::stderr().drain(Wait::Briefly);
    match queued::stdout().send(write) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

pub fn percent(text: &str) -> Result<f64> {
    let share = text.strip_suffix('%').unwrap_or(text).parse().unwrap_or(f64::NAN);
    ensure!((0.0..=100.0).contains(&share), "give a percentage from 0 to 100");
    Ok(share)
}
