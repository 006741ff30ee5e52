//! Locked accesses that straddle two lines. They need no second thread to be slow.

use c2c_analysis::{SampleTally, Site};
use c2c_model::{Naming, Text};

const MAX_NOTES: usize = 3;

/// With their periods, worst first.
pub fn sites(tally: &SampleTally) -> Vec<(&Site, u64)> {
    let all = tally.sites.iter().map(|(site, counts)| (site, counts.split_locks));
    let mut sites: Vec<_> = all.filter(|(_, periods)| *periods > 0).collect();
    sites.sort_by_key(|(site, periods)| (std::cmp::Reverse(*periods), site.place));
    sites.truncate(MAX_NOTES);
    sites
}

pub fn notes(tally: &SampleTally, names: &dyn Naming) -> Vec<Text> {
    let note = |(site, periods): (&Site, u64)| {
        let name = site.name(names);
        let function = name.symbol.unwrap_or_else(|| site.executable.clone());
        let source = name.source.map(|source| format!(" ({source})")).unwrap_or_default();
        let percent = 100.0 * periods as f64 / tally.periods.max(1) as f64;
        format!(
            "A split lock takes {percent:.1}% of CPU time: an atomic operation in {function}{source} \
             straddles two cache lines. That can hold up every CPU of the machine, even if no other \
             thread uses the data. Align the field to its size."
        )
    };
    sites(tally).into_iter().map(note).map(Text::from).collect()
}
