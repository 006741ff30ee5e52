//! What one spell found. Its rates stand for the time until the next one ends, which is how the
//! agent scales what it counts.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::abridge::abridge;
use super::redact::redact;
use anyhow::Result;
use c2c_model::SampleSource;
use c2c_report::Report;
use c2c_report::caveats::Blindness;
use c2c_report::caveats::blindness;
use c2c_views::pprof;

use super::duty::SPELL;
use super::usage::Usage;

/// The next spell may be so late, as when it has a large binary to name.
const GRACE: Duration = Duration::from_secs(60);

pub struct Spell {
    pub found: Findings,
    /// The time that it stands for, unless a later one takes over.
    pub term: Range<Instant>,
    /// Those of the process that reads names: its CPU time since the agent's start, and its size.
    pub names_cpu_time: Duration,
    pub names_memory_bytes: u64,
}

pub struct Findings {
    /// Fit to be served.
    pub report: Report,
    pub usage: Usage,
    pub profile: pprof::Profile,
    pub blind: Option<Blind>,
}

/// Why no finding need not mean no contention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blind {
    Idle,
    Serial,
    NoAddresses,
    NoWatchpoints,
    Other,
    Failed,
    /// No spell stands for the time.
    Unsampled,
}

impl Blind {
    pub const ALL: [(Self, &str); 7] = [
        (Self::Idle, "idle"),
        (Self::Serial, "serial"),
        (Self::NoAddresses, "no-addresses"),
        (Self::NoWatchpoints, "no-watchpoints"),
        (Self::Other, "other"),
        (Self::Failed, "failed"),
        (Self::Unsampled, "unsampled"),
    ];

    fn of(report: &Report) -> Option<Self> {
        let can_confirm = report.sources.iter().any(|source| *source != SampleSource::Timer);
        Some(match blindness(report).map(|(kind, _)| kind) {
            Some(Blindness::Idle) => Self::Idle,
            Some(Blindness::Serial) => Self::Serial,
            Some(Blindness::NoAddresses) => Self::NoAddresses,
            Some(Blindness::Other) => Self::Other,
            None if can_confirm => return None,
            None => Self::NoWatchpoints,
        })
    }
}

impl Findings {
    pub fn new(mut report: Report, usage: Usage) -> Result<Self> {
        let (profile, blind) = (pprof::Profile::of(&report), Blind::of(&report));
        abridge(&mut report);
        Ok(Self { report: redact(report)?, usage, profile, blind })
    }

    /// `blank` says why.
    pub fn failed(blank: Report) -> Self {
        let (profile, usage) = (pprof::Profile::of(&blank), Usage::default());
        // In a sum, a run without samples would pass for an idle one.
        let report = Report { notes: Vec::from_iter(blank.blind.clone()), ..blank };
        Self { report, usage, profile, blind: Some(Blind::Failed) }
    }
}

impl Spell {
    /// `rest` is the time until the next one starts.
    pub fn new(
        found: Findings,
        rest: Duration,
        names_cpu_time: Duration,
        names_memory_bytes: u64,
    ) -> Self {
        let now = Instant::now();
        Self { found, term: now..now + rest + SPELL + GRACE, names_cpu_time, names_memory_bytes }
    }

    /// How much of a stretch of time it stands for.
    pub fn stands_for(&self, stretch: &Range<Instant>) -> Duration {
        stretch.end.min(self.term.end).saturating_duration_since(stretch.start)
    }

    /// What its counts are multiplied by, to stand for that.
    pub fn scale(&self, stretch: &Range<Instant>) -> f64 {
        let sampled = self.found.report.duration_s;
        if sampled > 0.0 { self.stands_for(stretch).as_secs_f64() / sampled } else { 0.0 }
    }
}
