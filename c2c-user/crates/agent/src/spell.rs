//! What one spell found. Its rates stand for the time until the next one ends, which is how the
//! agent scales what it counts.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use c2c_model::SampleSource;
use c2c_report::Report;
use c2c_report::caveats::{Blindness, blindness};
use c2c_views::pprof;

use crate::abridge::abridge;
use crate::redact::redact;
use crate::usage::Usage;

/// What one spell found, and for how long that stands for the present.
pub struct Spell {
    /// It is abridged and redacted, and so fit to be served.
    pub report: Report,
    pub usage: Usage,
    pub profile: pprof::StackProfile,
    pub blind: Option<BlindReason>,
    /// It stands for no time after this, even if no later spell has ended.
    pub expires: Instant,
    /// The CPU time that reading names has taken since the agent's start, and the resident bytes of
    /// the process that reads them.
    pub names_footprint: (Duration, u64),
}

/// Why contention could have gone unseen for some time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BlindReason {
    Idle,
    Serial,
    NoAddresses,
    NoWatchpoints,
    Other,
    Failed,
    /// No spell stands for the time.
    Unsampled,
}

impl BlindReason {
    /// Each reason, with its label in the metrics.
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

impl Spell {
    /// Returns a spell that expires at once. The sampler extends it once it has planned the next.
    pub fn new(mut report: Report, usage: Usage) -> Result<Self> {
        let (profile, blind) = (pprof::StackProfile::of(&report), BlindReason::of(&report));
        abridge(&mut report);
        let (expires, names_footprint) = (Instant::now(), Default::default());
        Ok(Self { report: redact(report)?, usage, profile, blind, expires, names_footprint })
    }

    /// Returns a spell that saw nothing. `blank` is an empty report that says why.
    pub fn failed(blank: Report) -> Self {
        let (profile, usage) = (pprof::StackProfile::of(&blank), Usage::default());
        // In a sum, a run without samples would pass for an idle one.
        let report = Report { notes: Vec::from_iter(blank.blind.clone()), ..blank };
        let (expires, names_footprint) = (Instant::now(), Default::default());
        Self { report, usage, profile, blind: Some(BlindReason::Failed), expires, names_footprint }
    }

    /// Returns how much of a period the spell stands for.
    pub fn stands_for(&self, period: &Range<Instant>) -> Duration {
        period.end.min(self.expires).saturating_duration_since(period.start)
    }

    /// Returns the factor that scales the spell's counts up to that part of a period.
    pub fn scale(&self, period: &Range<Instant>) -> f64 {
        let sampled = self.report.duration_s;
        if sampled > 0.0 { self.stands_for(period).as_secs_f64() / sampled } else { 0.0 }
    }
}
