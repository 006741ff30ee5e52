//! What watchpoints have established, for each line and for each instruction.

use c2c_model::{Atomicity, Hit, MemoryLine, Owner, Visit};
use rustc_hash::FxHashMap;

use super::history::{VisitResult, WatchHistory};
use super::long_window;
use super::window::{self, Contention};
use crate::count::{Confirmations, Filing, ListWalks, Site};
use crate::evict::evict_coldest;

const MAX_HISTORIES: usize = 4_096;

#[derive(Debug, Default)]
pub struct WatchResults {
    lines: FxHashMap<MemoryLine, WatchHistory>,
    /// Visits to the lines of an instruction in one owner's memory. Each took its line from a
    /// recent sample, so together they stand for the lines that were never visited.
    sites: FxHashMap<(Site, Owner), WatchHistory>,
    /// From the bytes that an instruction accesses to the lock that they go with.
    lock_distances: FxHashMap<Site, i16>,
    pub walks: ListWalks,
}

impl WatchResults {
    pub fn of_line(&self, line: MemoryLine) -> Option<&WatchHistory> {
        self.lines.get(&line)
    }

    pub fn of_site(&self, site: &Site, owner: Owner) -> Option<&WatchHistory> {
        self.sites.get(&(site.clone(), owner))
    }

    /// Records what a visit showed, and files the hits of its confirming window.
    pub fn add(&mut self, visit: &Visit, filing: &mut Filing) {
        let Visit { time, pid, code, address, coverage, busyness, .. } = *visit;
        let id = filing.processes.line(pid, address, time);
        let short = visit.windows.iter().find(|it| window::confirms(&it.hits, busyness));
        let confirming = match (short, &visit.long_window) {
            (Some(short), _) => Some((&short.hits, self.classify(&short.hits, filing))),
            (None, Some(long)) => long_window::examine(&long.hits).map(|found| (&long.hits, found)),
            (None, None) => None,
        };
        let contention = confirming.map(|(_, contention)| contention);
        if coverage == 0.0 && contention.is_none() {
            return;
        }
        let result = VisitResult { time, watched: !visit.windows.is_empty(), coverage, contention };
        let own = self.lines.entry(id).or_default();
        let of_site = self.sites.entry((filing.site(pid, code, time), id.owner)).or_default();
        of_site.confirmations += u64::from(contention.is_some());
        if !own.stands_alone() {
            of_site.add(result);
        }
        own.add(result);
        // Hits in quiet windows are visitors, not parties to the contention.
        for hit in confirming.into_iter().flat_map(|(hits, _)| hits) {
            let word = filing.processes.line_size().word_of(hit.operand.address);
            own.used_words.insert(word);
            if hit.operand.atomicity == Atomicity::Acquires {
                own.lock_words.insert(word);
            }
            filing.add_hit(id, hit, &mut self.walks);
        }
    }

    /// A mutex's other fields look like false sharing in a window that lacks its lock word. So
    /// each instruction's distance from its lock is kept from the windows that show both.
    fn classify(&mut self, hits: &[Hit], filing: &mut Filing) -> Contention {
        let mut site = |hit: &Hit| filing.site(hit.pid, hit.code, hit.time);
        let guarded = window::guarded(hits).into_iter();
        self.lock_distances.extend(guarded.map(|(hit, distance)| (site(hit), distance)));
        window::classify(hits, |hit| {
            let distance = self.lock_distances.get(&site(hit)).filter(|_| hit.exact)?;
            Some(i16::from(window::position(hit)) + distance)
        })
    }

    pub fn trim(&mut self) {
        let worth = |history: &WatchHistory| (history.ever_confirmed(), history.last_visit());
        evict_coldest(&mut self.lines, MAX_HISTORIES, |_, line| worth(line));
        evict_coldest(&mut self.sites, MAX_HISTORIES, |_, site| worth(site));
        evict_coldest(&mut self.walks.predecessors, MAX_HISTORIES, |_, _| ());
        evict_coldest(&mut self.lock_distances, MAX_HISTORIES, |_, _| ());
    }
}

impl Confirmations for WatchResults {
    fn on_line(&self, line: MemoryLine) -> bool {
        self.of_line(line).is_some_and(WatchHistory::ever_confirmed)
    }

    fn at_site(&self, site: &Site, owner: Owner) -> bool {
        self.of_site(site, owner).is_some_and(WatchHistory::ever_confirmed)
    }
}
