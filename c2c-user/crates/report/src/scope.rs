//! What a finding's shares are shown as shares of. A snapshot's are of the whole target, in which a
//! compiler or a test runner would dilute them.

use c2c_model::Text;

use crate::{Blame, Finding, Report};

/// An executable with more of the target's time is as good as all of it.
const NEARLY_ALL: f64 = 0.995;

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// Unset for the whole target.
    pub executable: Option<&'a Text>,
    factor: f64,
}

impl Report {
    /// That of the executable which has most of the finding, as the gate judges it.
    pub fn scope<'a>(&self, finding: &'a Finding) -> Scope<'a> {
        self.scope_in(finding, finding.main_blame())
    }

    /// That of one of a finding's executables. Its shares are then of the part that is in that one.
    pub fn scope_in<'a>(&self, finding: &Finding, blame: Option<&'a Blame>) -> Scope<'a> {
        let own = || {
            let blame = blame?;
            let samples = self.executables.iter().find(|it| it.path == blame.path)?.samples as f64;
            let all = self.samples.total.saturating_sub(self.samples.lost) as f64;
            let time = finding.time_percent.filter(|time| *time > 0.0)?;
            let is_part = self.executables.len() > 1 && samples > 0.0 && samples < NEARLY_ALL * all;
            let factor = 100.0 * blame.samples / samples / time;
            is_part.then_some(Scope { executable: Some(&blame.path), factor })
        };
        own().unwrap_or(Scope::TARGET)
    }
}

impl<'a> Scope<'a> {
    pub const TARGET: Self = Self { executable: None, factor: 1.0 };

    /// `percent` is of the whole target.
    pub fn share(self, percent: f64) -> f64 {
        (percent * self.factor).min(100.0)
    }

    pub fn file_name(self) -> Option<&'a str> {
        self.executable.map(Text::file_name)
    }
}
