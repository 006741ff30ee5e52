//! What is being watched, by which means, and at what cost.

use c2c_model::{Samples, ViewPeriod};
use itertools::Itertools;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use textwrap::core::display_width;

use super::prose::Panel;
use crate::names::cut_middle;
use crate::totals::percent;
use crate::tui::app::App;
use crate::tui::update::Update;

const SEPARATOR: &str = " · ";

pub fn lines(app: &App, width: usize) -> Panel {
    let Some(shown) = &app.shown else { return vec![Line::from("c2c-live".bold().cyan())] };
    let mut lines = vec![title(&shown.update, app.pause.is_some(), width), Line::default()];
    for fact in facts(&shown.update) {
        match lines.last_mut() {
            Some(line) if line.width() == 0 => line.push_span(fact),
            Some(line) if line.width() + 3 + fact.width() <= width => {
                line.extend([SEPARATOR.dim(), fact]);
            }
            _ => lines.push(fact.into()),
        }
    }
    lines
}

fn title(update: &Update, paused: bool, width: usize) -> Line<'static> {
    let seconds = update.report.duration_s;
    let mut state = match (update.live, update.span) {
        (None, _) => format!("recorded for {seconds:.1} s"),
        (Some(live), span) => {
            let elapsed = live.elapsed.as_secs_f64().round() as u64;
            let clock = format!("{}:{:02}:{:02}", elapsed / 3600, elapsed / 60 % 60, elapsed % 60);
            match span {
                ViewPeriod::Recent => format!("last {:.0} s of {clock}", seconds.max(1.0)),
                ViewPeriod::Totals => format!("totals of {clock}"),
            }
        }
    };
    if paused {
        state = format!("PAUSED{SEPARATOR}{state}");
    }
    let room = width.saturating_sub(display_width(&state) + 10);
    let target = cut_middle(&update.report.target, room.saturating_sub(2));
    let gap = " ".repeat(room.saturating_sub(display_width(&target)));
    Line::from_iter(["c2c-live  ".bold().cyan(), target.bold(), gap.into(), state.bold()])
}

fn facts(Update { report, live, .. }: &Update) -> Vec<Span<'static>> {
    let count = |samples: Samples, what: &str| {
        let amount = match live {
            Some(_) => {
                format!("{:.0} {what}/s", samples.total as f64 / report.duration_s.max(1e-3))
            }
            None => format!("{} {what}", samples.total),
        };
        let lost = Span::raw(format!("{:.1}% lost", percent(samples.lost, samples.total)));
        [amount.into(), if samples.lost > 0 { lost.yellow().bold() } else { lost }]
    };
    let samples = report.samples;
    let mut facts = vec![Span::raw(report.sources.iter().join(" + "))];
    facts.extend(count(samples, "samples"));
    facts.push(format!("{:.1}% unresolved", percent(samples.unresolved, samples.total)).into());
    let beside_timer = report.hardware_samples.filter(|_| report.has_timer());
    facts.extend(beside_timer.into_iter().flat_map(|samples| count(samples, "hardware samples")));
    facts.extend(report.busy_cpus.map(|cpus| format!("{cpus:.1} CPUs busy").into()));
    facts.extend(live.map(|live| {
        let megabytes = live.own_memory_bytes / 1_000_000;
        format!("own cost {:.1}% CPU, {megabytes} MB", live.own_cpu_percent).into()
    }));
    match report.notes.len() + usize::from(report.blind.is_some()) {
        0 => {}
        1 => facts.push("1 note: press ?".yellow()),
        notes => facts.push(format!("{notes} notes: press ?").yellow()),
    }
    facts
}
