//! `c2c-live report`: shows a snapshot, a journal or a perf.data recording.

use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use c2c_analysis::{Detail, Profile};
use c2c_model::{Geometry, NameTable, Text, ViewPeriod};
use c2c_names::{self as names, Names, Patience, Unwinder};
use c2c_perf_data as perf_data;
use c2c_report::Report;
use c2c_sampling::StopSignals;
use c2c_views::Display;
use c2c_views::tui::{self, Request, Update};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::sync::{mpsc, watch};

use super::delivery::DeliveryArgs;
use super::display::DisplayArgs;
use super::input::{self, Input};
use super::sources::name_options;
use crate::replay::replay;
use crate::save_key::SaveKey;

/// A smaller recording is read before a progress bar could be seen.
const LONG_FILE_BYTES: u64 = 32 << 20;

// The flags of `c2c-live report`.
#[derive(Args, Debug)]
#[command(mut_arg("coalesce", |arg| arg.short('c')), mut_arg("vmlinux", |arg| arg.short('k')))]
pub struct ReportArgs {
    /// A snapshot, a journal or a recording; - is standard input [default: the newest of
    /// c2c-live.json, c2c-live-2.json and so on, and perf.data]
    #[arg(short, long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Look for binaries and debug files here too, and give a snapshot the names that it lacks
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    /// Join a recording's LBR stacks to earlier ones, to see deeper than the processor does
    #[arg(long)]
    stitch_lbr: bool,
    #[command(flatten)]
    delivery: DeliveryArgs,
    #[command(flatten)]
    display: DisplayArgs,
}

impl ReportArgs {
    pub fn run(self) -> Result<ExitCode> {
        let path = self.input.clone().map_or_else(input::newest, Ok)?;
        let display = self.display.display();
        let delivery = self.delivery.prepare(display.clone(), &[("the input", &path)], None)?;
        let name = input::name(&path);
        let report = Input::open(&path).and_then(|input| match input {
            Input::Snapshot(bytes) => Ok(self.with_more_names(c2c_snapshot::parse(&bytes)?)),
            Input::Journal(journal) => Ok(self.with_more_names(replay(journal, self.names())?)),
            Input::Recording(recording) => self.read_recording(&recording, &name),
        });
        let mut report = report.with_context(|| format!("cannot report on {name}"))?;
        report.passages.retain(|_| !display.no_source);
        if let Some(why) = report.blind.as_ref().filter(|_| display.stats_only) {
            log::warn!("{why}");
        }
        match delivery.view() {
            Some((_, save_key)) if self.delivery.only_shows() => browse(report, display, save_key),
            _ => delivery.deliver(report),
        }
    }

    fn names(&self) -> names::Options {
        name_options(&self.debug_dir, self.display.vmlinux.clone(), self.display.no_source)
    }

    /// Gives a report the names that it lacks, if there is a new place to look for them.
    fn with_more_names(&self, report: Report) -> Report {
        let options = self.names();
        if options.debug_dirs.is_empty() && options.debuginfod.is_none() {
            return report;
        }
        let geometry = Geometry { line: report.line_bytes, ..Geometry::default() };
        let origin = c2c_findings::origin(&report);
        let names = Names::new(names::Options { origin, geometry, ..options });
        c2c_findings::name_later(report, &names.look_up(Patience::Downloads))
    }

    fn read_recording(&self, input: &input::Recording, name: &Text) -> Result<Report> {
        ensure!(
            !self.delivery.gates(),
            "--fail-above judges a share of CPU time, and a perf.data recording has none. Use \
             `c2c-live --fail-above PERCENT -- COMMAND`, or a snapshot from `c2c-live record`"
        );
        let progress = match input.path.metadata()? {
            small if small.is_file() && small.len() < LONG_FILE_BYTES => ProgressBar::hidden(),
            _ => ProgressBar::no_length().with_finish(ProgressFinish::AndClear),
        };
        progress.set_style(ProgressStyle::with_template("Reading {wide_bar} {percent:>3}%")?);
        let mut recording = perf_data::RecordingReader::open(&input.path, progress)?;
        if self.stitch_lbr {
            recording.stitch();
        }
        let (run, origin, damage) =
            (recording.run(name.clone()), recording.origin(), recording.damage());
        let names = Names::new(names::Options { origin, geometry: run.geometry, ..self.names() });
        // Freeing it row by row would only hold up the report.
        let mut profile = ManuallyDrop::new(Profile::new(&run));
        let mut unwinder = Unwinder::patient(names.clone(), perf_data::MAX_FRAMES);
        recording.count(&mut unwinder, |batch| profile.add(batch))?;
        profile.finish();
        damage.iter().for_each(|damage| log::warn!("warning: {damage}"));
        let (table, look_up) = (&mut NameTable::default(), &names.look_up(Patience::Downloads));
        Ok(c2c_findings::report(&profile, profile.totals(), &run, Detail::Full, table, look_up))
    }
}

/// Shows a finished report in the interactive view.
#[tokio::main(flavor = "current_thread")]
async fn browse(report: Report, display: Display, mut save_key: SaveKey) -> Result<ExitCode> {
    let update =
        Update { report: Arc::new(report), span: ViewPeriod::Totals, live: None, message: None };
    let (updates, shown) = watch::channel(Some(update.clone()));
    let (asker, mut asked) = mpsc::unbounded_channel();
    let serve = async {
        while let Some(request) = asked.recv().await {
            if request == Request::Save {
                let saved =
                    save_key.save(&update.report).map(|it| format!("Saved to {}", it.display()));
                let message = Some(saved.unwrap_or_else(|error| format!("{error:#}")).into());
                updates.send_replace(Some(Update { message, ..update.clone() }));
            }
        }
    };
    let mut stop = StopSignals::catch()?;
    tokio::select! {
        result = tui::run(shown, asker, display) => drop(result?),
        () = serve => {}
        () = stop.next() => {}
    }
    Ok(ExitCode::SUCCESS)
}
