//! Turns shares of the whole target into shares of one executable. A report holds shares of the
//! whole target, in which a compiler or a test runner would dilute them.

use c2c_model::Text;

use crate::{Blame, Finding, Report};

/// An executable with more of the target's time is as good as all of it.
const NEARLY_ALL: f64 = 0.995;

/// The CPU time that a finding's shares are shown against: one executable's, or the whole target's.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// It is unset for the whole target.
    pub executable: Option<&'a Text>,
    factor: f64,
}

impl Report {
    /// Returns the scope of the executable that has most of the finding, as the gate judges it.
    pub fn scope<'a>(&self, finding: &'a Finding) -> Scope<'a> {
        self.scope_in(finding, finding.main_blame())
    }

    /// Returns the scope of one of a finding's executables. The finding's shares are then those of
    /// its part in that executable.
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

    /// Converts a percentage of the whole target to one of this scope.
    pub fn share(self, percent: f64) -> f64 {
        (percent * self.factor).min(100.0)
    }

    pub fn file_name(self) -> Option<&'a str> {
        self.executable.map(Text::file_name)
    }
}
