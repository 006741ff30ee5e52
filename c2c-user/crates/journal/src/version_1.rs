//! Version 1 of the format, as far as it differs from today's.

use std::time::Duration;

use c2c_model::{self as model, *};
use serde::Deserialize;

use crate::entry::Entry;
use crate::{earlier, transcript, version_3};

/// The lesser of that version's two limits.
const HIT_LIMIT: u16 = 14;

#[derive(Deserialize)]
pub enum Observation {
    Batch(Box<Batch>),
    SecondEnded,
}

// The encoding has no names, so a tuple of the fields reads the same as their struct.
type Batch = (Time, Vec<Event>, Vec<SampleRow>, Vec<Visit>, Samples, Samples, Counters);
type Visit = (Time, Pid, Address, Address, Vec<Window>, Option<Window>, f64, [f64; 2]);
type Window = (Vec<(Watched, Time)>, Time, Vec<(Word, u32)>, Duration, bool, Vec<Hit>);
type Hit = (Time, Pid, Tid, Cpu, Address, [Option<Stack>; 2], Operand, bool, Option<Address>);
pub type Run = (
    Text,
    Time,
    Geometry,
    Vec<SampleSource>,
    Vec<Text>,
    Topology,
    Option<Duration>,
    Vec<Text>,
    [bool; 2],
    u64,
);
type Transcript =
    (Vec<(Code, version_3::CodeName)>, Vec<(version_3::DataQuery, version_3::DataName)>, Vec<Text>);

pub fn upgrade(old: earlier::Entry<Run, Observation, Transcript>) -> Entry<'static> {
    old.upgrade(run, transcript)
}

impl From<Observation> for model::Observation {
    fn from(old: Observation) -> Self {
        match old {
            Observation::Batch(old) => batch(*old).into(),
            Observation::SecondEnded => Self::SecondEnded,
        }
    }
}

fn transcript((code, data, notes): Transcript) -> transcript::Transcript {
    let code = code.into_iter().map(|(code, name)| (code, (name, None))).collect();
    version_3::transcript((code, data, notes))
}

pub fn run(old: Run) -> model::Run {
    let (
        target,
        started,
        geometry,
        sources,
        events,
        topology,
        timer_period,
        notes,
        facts,
        throttles,
    ) = old;
    let [from_recording, cannot_report_hitm] = facts;
    model::Run {
        target,
        started,
        geometry,
        sources,
        events,
        topology,
        timer_period,
        notes,
        from_recording,
        cannot_report_hitm,
        throttles,
        ..model::Run::default()
    }
}

fn batch(old: Batch) -> model::Batch {
    let (time, events, rows, visits, timer_samples, hardware_samples, hardware) = old;
    let visits = visits.into_iter().map(visit).collect();
    model::Batch { time, events, rows, visits, timer_samples, hardware_samples, hardware }
}

fn visit(old: Visit) -> model::Visit {
    let (time, pid, code, address, windows, long_window, coverage, [busiest, second]) = old;
    let windows = windows.into_iter().chain(long_window).map(window).collect();
    let activity = Activity { line: busiest + second, instruction: 0.0 };
    model::Visit { time, pid, code, address, windows, coverage, activity }
}

fn window((armed, closed, traps, _, met_new_code, hits): Window) -> model::Window {
    let armed =
        armed.into_iter().map(|(watched, time)| Armed { watched, time, hit_limit: HIT_LIMIT });
    let hits = hits.into_iter().map(hit).collect();
    model::Window { armed: armed.collect(), closed, traps, met_new_code, hits }
}

fn hit(old: Hit) -> model::Hit {
    let (time, pid, tid, cpu, code, [stack, returns], operand, exact, leads_to) = old;
    let context = CodeContext::default();
    model::Hit { time, pid, tid, cpu, code, stack, returns, operand, exact, leads_to, context }
}
