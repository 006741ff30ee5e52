//! Finds the time that watchpoints have not got round to. A writer that never stalls could hide
//! there.

use c2c_model::{Owner, Site, Text};
use rustc_hash::FxHashMap;

use crate::count::SampleTally;
use crate::watch::{WatchHistory, WatchResults};

/// Returns the most unwatched time that any one instruction or line of each executable has, in
/// timer periods.
pub fn unwatched(tally: &SampleTally, watched: &WatchResults) -> FxHashMap<Text, f64> {
    let mut at_sites: FxHashMap<&Site, f64> = FxHashMap::default();
    let mut on_lines: FxHashMap<_, f64> = FxHashMap::default();
    // The kernel's memory is never watched, and is judged by its samples.
    for (id, line) in tally.lines.iter().filter(|(id, _)| id.owner != Owner::Kernel) {
        // A line that keeps being sampled is in use, so visits that miss it are no excuse.
        let is_done = match tally.is_hot(line) {
            true => WatchHistory::is_conclusive,
            false => WatchHistory::is_visited_enough,
        };
        for (key, charge) in line.charges.iter().filter(|(_, charge)| charge.open > 0.0) {
            let histories = [watched.of_line(*id), watched.of_site(&key.site, id.owner)];
            if !histories.into_iter().flatten().any(is_done) {
                *at_sites.entry(&key.site).or_default() += charge.open;
                *on_lines.entry((id, &key.site.executable)).or_default() += charge.open;
            }
        }
    }
    let at_sites = at_sites.into_iter().map(|(site, time)| (&site.executable, time));
    let mut busiest: FxHashMap<Text, f64> = FxHashMap::default();
    for (path, time) in at_sites.chain(on_lines.into_iter().map(|((_, path), time)| (path, time))) {
        let most = busiest.entry(path.clone()).or_default();
        *most = most.max(time);
    }
    busiest
}
