//! Plans a visit to a line: which words to watch, in which threads, and for how long.

use c2c_model::{Activity, Address, ByteSet, LineSize, RecentSample, Word};
use fastrand::Rng;

use super::ahead::predict;
use super::candidate::Candidate;
use super::expected::ExpectedAccesses;
use super::places::{Places, places, sharers};
use super::recent::RecentSamples;
use crate::constants::CONTENDED_SLOWDOWN;

/// An instruction is worth long windows with this much of a CPU's time, if each of its lines has
/// less than one part in so many of that.
const SPREAD_SHARE: f64 = 0.04;
const SPREAD_LINES: u64 = 16;
const NEARBY_BYTES: u64 = 4 << 20;

/// All that a visit needs to know about its line.
#[derive(Debug)]
pub struct VisitPlan {
    pub sample: RecentSample,
    pub address: Address,
    pub activity: Activity,
    /// All the line's words: the sampled one, and then the likeliest.
    pub words: Vec<Word>,
    /// How many of them one window can watch.
    pub watchpoints: usize,
    pub places: Places,
    pub expected: ExpectedAccesses,
    /// Whether its instruction takes much time, over so many lines that each is seldom touched.
    pub is_spread: bool,
    /// Whether the line is one that the instruction has yet to reach.
    pub lies_ahead: bool,
}

impl VisitPlan {
    pub fn new(
        sampled: &Candidate,
        recent: &RecentSamples,
        watchpoints: usize,
        rng: &mut Rng,
    ) -> Self {
        let Candidate { profile, sample, activity, .. } = *sampled;
        let mapping = |address| profile.processes().mapping(sample.pid, address, sample.time);
        let ahead = predict(&sample, recent, profile.line_size()).filter(|address| {
            mapping(*address).is_some() && mapping(*address) == mapping(sampled.address)
        });
        let candidate = ahead.map_or(*sampled, |it| Candidate::new(profile, recent, sample, it));
        let known = KnownWords::of(&candidate, recent);
        let (size, mut places) = (profile.line_size(), places(&sharers(&candidate, recent, rng)));
        let (own_here, own) = sampled.samples_of_thread();
        if places.take_turns && places.has_partner {
            // The partner is whichever thread runs next, and its word may not be a watched one.
            let of_others =
                size.words().filter(|word| is_in(word, known.others - known.own)).count();
            places.coverage *=
                (watchpoints.saturating_sub(1).max(1) as f64 / of_others as f64).min(1.0);
            // Samples gather in the moments when a partner runs, since accesses are slow then. By
            // the time of a window that moment is over, so a quiet one stands for fewer of them.
            places.coverage *=
                ((own_here + 1) as f64 / (own + 1) as f64).clamp(1.0 / CONTENDED_SLOWDOWN, 1.0);
        }
        Self {
            sample,
            address: candidate.address,
            activity,
            words: known.likeliest_first(size.word_of(candidate.address), size, rng),
            watchpoints,
            expected: ExpectedAccesses::of(&candidate, recent),
            places,
            is_spread: is_spread(sampled),
            lies_ahead: ahead.is_some(),
        }
    }
}

fn is_spread(candidate: &Candidate) -> bool {
    let ((own_here, own), at_site) = (candidate.samples_of_thread(), candidate.samples_at_site());
    // Many threads with a line each make an array too, but each of its lines is touched often.
    at_site as f64 >= SPREAD_SHARE * own as f64
        && at_site > SPREAD_LINES * candidate.samples_on_line().max(1)
        && own > SPREAD_LINES * own_here.max(1)
}

/// The words of a line that are known to have been accessed. Each set has some byte of each word.
#[derive(Default)]
struct KnownWords {
    /// The sampled thread accessed these.
    own: ByteSet,
    /// Other threads accessed these.
    others: ByteSet,
    /// Other threads that are running now accessed these.
    running: ByteSet,
    /// In an array, another thread's offsets in other lines are likely its offsets in this one.
    nearby: ByteSet,
}

impl KnownWords {
    fn of(candidate: &Candidate, recent: &RecentSamples) -> Self {
        let (address, size, tid) =
            (candidate.address, candidate.profile.line_size(), candidate.sample.tid);
        let mut known = Self::default();
        for key in candidate.all_counts().flat_map(|line| line.rows.keys()) {
            let bytes = if key.tid() == Some(tid) { &mut known.own } else { &mut known.others };
            *bytes |= ByteSet::at(key.offset.max(0), 1);
        }
        let words =
            |samples: &[RecentSample], is_wanted: &dyn Fn(&RecentSample) -> bool| -> ByteSet {
                let wanted = samples.iter().filter(|it| it.tid != tid && is_wanted(it));
                wanted.filter_map(|it| Some(size.word_of(it.address?).into())).collect()
            };
        let is_on_line = |other: &RecentSample| candidate.address_in(other).is_some();
        let is_near = |other: &RecentSample| {
            other.address.is_some_and(|it| it.0.abs_diff(address.0) < NEARBY_BYTES)
        };
        known.others |= words(&recent.samples, &is_on_line);
        known.running = words(&recent.running, &is_on_line);
        known.nearby = words(&recent.samples, &is_near);
        known
    }

    fn likeliest_first(&self, sampled: Word, size: LineSize, rng: &mut Rng) -> Vec<Word> {
        let mut words: Vec<_> = size.words().filter(|word| *word != sampled).collect();
        rng.shuffle(&mut words);
        // One word of another thread's is enough to show a conflict. The layout needs the rest in
        // turn.
        let first_in = |bytes| words.iter().copied().find(|word| is_in(word, bytes));
        let partner = first_in(self.running).or_else(|| first_in(self.others));
        words.sort_by_key(|word| {
            let likely = [self.own | self.running, self.others, self.nearby];
            (Some(*word) != partner, likely.map(|bytes| !is_in(word, bytes)))
        });
        [sampled].into_iter().chain(words).collect()
    }
}

fn is_in(word: &Word, bytes: ByteSet) -> bool {
    bytes.overlaps((*word).into())
}
