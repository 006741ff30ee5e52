//! A recent sample that could be followed up, with what the profile knows of its line.

use c2c_model::{Activity, Address, MemoryLine, RecentSample, Site};

use super::recent::RecentSamples;
use crate::count::LineTally;
use crate::profile::Profile;
use crate::watch::WatchHistory;

const SMALLEST_PAGE: u64 = 4096;

/// A sample whose line might be visited next.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub profile: &'a Profile,
    pub sample: RecentSample,
    pub address: Address,
    pub line: MemoryLine,
    pub activity: Activity,
    site: Option<&'a Site>,
}

impl<'a> Candidate<'a> {
    pub fn new(
        profile: &'a Profile,
        recent: &RecentSamples,
        sample: RecentSample,
        address: Address,
    ) -> Self {
        let RecentSample { pid, code, time, .. } = sample;
        let (line, site) =
            (profile.processes().line(pid, address, time), profile.known_site(pid, code, time));
        Self { profile, sample, address, line, activity: recent.activity(&sample, address), site }
    }

    pub fn line_history(&self) -> Option<&'a WatchHistory> {
        self.profile.watched.of_line(self.line)
    }

    pub fn site_history(&self) -> Option<&'a WatchHistory> {
        self.profile.watched.of_site(self.site?, self.line.owner)
    }

    /// Returns the line's tallies for the last whole second and the current one.
    pub fn fresh_counts(&self) -> impl Iterator<Item = &'a LineTally> {
        self.profile.intervals.fresh().filter_map(|tally| tally.lines.get(&self.line))
    }

    /// Returns those tallies, and the one for the whole run.
    pub fn all_counts(&self) -> impl Iterator<Item = &'a LineTally> {
        self.fresh_counts().chain(self.profile.totals().lines.get(&self.line))
    }

    pub fn samples_on_line(&self) -> u64 {
        self.fresh_counts().map(|line| line.timer_samples).sum()
    }

    /// Returns how many fresh samples the sampled thread has on the line, and how many in all.
    pub fn samples_of_thread(&self) -> (u64, u64) {
        let (tid, lines) = (self.sample.tid, self.fresh_counts().map(LineTally::samples_by_thread));
        let threads = self.profile.intervals.fresh().filter_map(|tally| tally.threads.get(&tid));
        let on_line = lines.filter_map(|all| all.get(&Some(tid)).copied()).sum();
        (on_line, threads.map(|it| it.samples).sum())
    }

    pub fn samples_at_site(&self) -> u64 {
        let sites = self.profile.intervals.fresh().filter_map(|tally| tally.sites.get(self.site?));
        sites.map(|site| site.resolved).sum()
    }

    pub fn is_suspected(&self) -> bool {
        self.fresh_counts().any(LineTally::is_suspected)
    }

    pub fn is_hot(&self) -> bool {
        let mut tallies = self.profile.intervals.fresh();
        tallies.any(|tally| tally.lines.get(&self.line).is_some_and(|line| tally.is_hot(line)))
    }

    /// Returns the address at which another sample found this line, if it is on the line.
    pub fn address_in(&self, other: &RecentSample) -> Option<Address> {
        let size = self.profile.line_size();
        let start = size.line_of(other.address?);
        // Memory has the same place within its page wherever it is mapped, which is quick to test.
        let may_be_same = (start.0 ^ size.line_of(self.address).0).is_multiple_of(SMALLEST_PAGE);
        let line = || self.profile.processes().line(other.pid, start, other.time);
        (may_be_same && line() == self.line).then_some(start)
    }
}
