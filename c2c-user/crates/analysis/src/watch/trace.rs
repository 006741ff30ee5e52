//! A window's hits, with the watchpoints' own effects taken out.
//!
//! A trap holds its thread up for microseconds, so an owner at 100 MHz and a visitor at 100 kHz
//! take turns like equals. And a thread is seen only from when it is armed until its hits are used
//! up. One that traps in a pair of exclusives gets no further until then: it is *held*, and all its
//! later hits are the same access again.

use std::ops::RangeInclusive;
use std::time::Duration;

use c2c_model::{
    Address, Armed, ByteSet, Hit, LineSize, MIN_HITS, Outcome, Tid, Time, Window, Word,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::constants::{
    CONFIRMING_TRANSFERS, INTERRUPTED_GAPS, SLOWEST_TRAP, TRAP_JITTER, TRAP_SLOWDOWN,
};

/// What a hit costs its thread: the shortest usual gap between hits that windows have lately shown.
#[derive(Clone, Copy, Debug)]
pub struct TrapCost {
    pub usual: Duration,
    slowest: Duration,
}

impl Default for TrapCost {
    fn default() -> Self {
        Self { usual: SLOWEST_TRAP, slowest: SLOWEST_TRAP }
    }
}

impl TrapCost {
    /// Returns the cost on a machine where one trap was timed. A busy host can make later ones
    /// slower.
    pub fn tried(cost: Duration) -> Self {
        let slowest = cost.saturating_mul(TRAP_SLOWDOWN).max(SLOWEST_TRAP);
        Self { usual: slowest, slowest }
    }

    /// Returns how many times longer than usual a window needs for its hits.
    pub fn slowdown(self) -> f64 {
        self.slowest.div_duration_f64(SLOWEST_TRAP)
    }

    pub fn learn(&mut self, window: &Window) {
        if let Some(gap) = shortest_usual_gap(window) {
            // It can rise again, but a slow thread's long gaps must hardly move it.
            self.usual = gap.min(self.usual + self.usual / 128).min(self.slowest);
        }
    }

    pub fn in_window(self, window: &Window) -> Duration {
        shortest_usual_gap(window).map_or(self.usual, |gap| gap.min(self.usual * TRAP_SLOWDOWN))
    }
}

fn shortest_usual_gap(window: &Window) -> Option<Duration> {
    // One trap of an unknown wide access can pass for several.
    let threads = by_thread(window.hits.iter().filter(|hit| hit.exact)).into_values();
    let enough = threads.map(|own| gaps(&own)).filter(|gaps| gaps.len() >= 4);
    enough.map(|gaps| gaps[gaps.len() / 4]).min()
}

fn by_thread<'a>(hits: impl IntoIterator<Item = &'a Hit>) -> FxHashMap<Tid, Vec<&'a Hit>> {
    let mut threads: FxHashMap<_, Vec<_>> = FxHashMap::default();
    hits.into_iter().for_each(|hit| threads.entry(hit.tid).or_default().push(hit));
    threads
}

/// Returns the gaps between a thread's hits, shortest first.
fn gaps(own: &[&Hit]) -> Vec<Duration> {
    let mut gaps: Vec<_> = own.array_windows().map(|[a, b]| b.time.since(a.time)).collect();
    gaps.sort();
    gaps
}

/// The hits of one window on one line, as the model replays them.
pub struct Trace<'a> {
    pub watched: ByteSet,
    pub met_new_code: bool,
    /// If threads used up their hits one after another, each on bytes of its own, this is the
    /// longest wait for the next to start. A thread that waits at a barrier for one that we
    /// displaced does that, though they usually run side by side.
    pub serial_wait: Option<Duration>,
    /// Whether threads used up their hits side by side, and only they wrote.
    pub used_up_together: bool,
    /// How much of the line's use was in view. If every watched word was used, the others may be
    /// too.
    pub share_in_view: f64,
    /// The hits from when at least two of the line's users were in view, each with its bytes.
    pub hits: Vec<(&'a Hit, ByteSet)>,
    /// How many hits that was, with the retries of held threads.
    pub traps: usize,
    /// Up to this much of a gap between hits can be the trap's.
    pub trap: Duration,
    /// The least time that each thread would have needed for these hits unwatched, in seconds. It
    /// is zero for a thread that is too quick to measure.
    pub own_time: FxHashMap<Tid, f64>,
}

impl<'a> Trace<'a> {
    /// Makes the trace of a window. `line_of` gives the line's address in a hit's process, or
    /// `None` if that does not have it. A watchpoint on a CPU also traps other processes, on memory
    /// of their own.
    pub fn new(
        window: &'a Window,
        size: LineSize,
        trap: TrapCost,
        line_of: impl Fn(&Hit) -> Option<Address>,
    ) -> Self {
        let trap = trap.in_window(window).mul_f64(TRAP_JITTER);
        let mut hits: Vec<_> = (window.hits.iter())
            .filter_map(|hit| Some((hit, bytes(hit, line_of(hit)?, size)?)))
            .collect();
        let places: Vec<_> = (window.armed.iter())
            .filter(|armed| hits.iter().any(|(hit, _)| armed.watched.saw(hit)))
            .map(|armed| ActivePlace {
                armed,
                used_up: used_up(window, armed, size),
                is_held: hits.iter().any(|(hit, _)| armed.watched.saw(hit) && has_failed(hit)),
            })
            .collect();
        let place_of = |hit: &Hit| places.iter().find(|place| place.armed.watched.saw(hit));
        let used_up = |hit: &Hit| place_of(hit).and_then(|place| place.used_up);
        hits.retain(|(hit, _)| used_up(hit).is_none_or(|end| hit.time <= end));

        let threads = by_thread(hits.iter().map(|(hit, _)| *hit));
        let serial_wait =
            used_up_apart(&places, &hits).then(|| handover(window, places.len())).flatten();
        let common = in_view_together(&places, window.closed);
        hits.retain(|(hit, _)| common.as_ref().is_some_and(|it| it.contains(&hit.time)));
        let used_up_together = used_up_together(&places, &hits);
        let held: FxHashMap<_, _> = (threads.iter())
            .filter_map(|(tid, own)| Some((*tid, own.iter().position(|hit| has_failed(hit))?)))
            .collect();
        let traps = hits.len();
        drop_retries(&mut hits, |tid| Some(threads.get(&tid)?[*held.get(&tid)?]));
        let length = common.map(|it| it.end().since(*it.start())).unwrap_or_default();
        let own_time = threads.into_iter().map(|(tid, own)| {
            let count = hits.iter().filter(|(hit, _)| hit.tid == tid).count() as u32;
            let time = match (held.get(&tid), place_of(own[0])) {
                (Some(&first), Some(place)) => {
                    let hits = first as u32 + 1;
                    let free = own[first].time.since(place.armed.time).saturating_sub(trap * hits);
                    (free / hits).saturating_mul(count)
                }
                _ if used_up(own[0]).is_some() => mean_own_gap(&own, trap).saturating_mul(count),
                _ => length.saturating_sub(trap * count),
            };
            (tid, time.as_secs_f64())
        });
        let watched = window.traps.iter().map(|(word, _)| ByteSet::from(*word)).collect();
        let is_used =
            |(word, _): &(Word, u32)| hits.iter().any(|(_, it)| it.overlaps((*word).into()));
        let share_in_view = match window.traps.len() {
            words @ 1.. if window.traps.iter().all(is_used) => {
                words as f64 / size.words().count() as f64
            }
            _ => 1.0,
        };
        Self {
            watched,
            share_in_view,
            serial_wait,
            used_up_together,
            met_new_code: window.met_new_code,
            own_time: own_time.collect(),
            hits,
            traps,
            trap,
        }
    }

    /// Returns whether any thread was held. Such a thread shows just one access.
    pub fn has_held_threads(&self) -> bool {
        self.hits.iter().any(|(hit, _)| has_failed(hit))
    }
}

/// One of the watched threads or CPUs that used the line.
struct ActivePlace<'a> {
    armed: &'a Armed,
    /// When it reached its limit on some word.
    used_up: Option<Time>,
    /// Whether it is held. It then shows no further access, even if the window ends before its hits
    /// do.
    is_held: bool,
}

impl ActivePlace<'_> {
    /// Returns whether it used up its hits in a window that measures. One that scouts allows too
    /// few hits to tell.
    fn is_used_up(&self) -> bool {
        (self.used_up.is_some() || self.is_held) && self.armed.hit_limit >= MIN_HITS
    }
}

fn has_failed(hit: &Hit) -> bool {
    hit.context.outcome == Outcome::Failed
}

/// Leaves one hit for the access at which a thread is held. `first_failure` gives a thread's, which
/// may be from before the hits in view.
fn drop_retries<'a>(
    hits: &mut Vec<(&'a Hit, ByteSet)>,
    first_failure: impl Fn(Tid) -> Option<&'a Hit>,
) {
    let mut counted = FxHashSet::default();
    hits.retain(|(hit, _)| match first_failure(hit.tid).filter(|first| first.time <= hit.time) {
        Some(_) => has_failed(hit) && counted.insert(hit.tid),
        None => true,
    });
}

fn bytes(hit: &Hit, line: Address, size: LineSize) -> Option<ByteSet> {
    let offset = hit.operand.address.0.wrapping_sub(line.0).cast_signed().try_into().ok()?;
    let bytes = ByteSet::at(offset, if hit.exact { hit.operand.size } else { 8 });
    Some(bytes & ByteSet::at(0, size.bytes() as u8)).filter(|bytes| !bytes.is_empty())
}

/// Returns when a place reached its limit of hits on some word.
fn used_up(window: &Window, armed: &Armed, size: LineSize) -> Option<Time> {
    let ends = window.traps.iter().filter_map(|(word, _)| {
        let is_on_word = |hit: &&Hit| {
            let offset = size.offset_of(hit.operand.address) as i8;
            let in_next_line = (i16::from(offset) - size.bytes() as i16) as i8;
            let bytes = [offset, in_next_line].map(|it| ByteSet::at(it, hit.operand.size));
            armed.watched.saw(hit) && ByteSet::from_iter(bytes).overlaps((*word).into())
        };
        window.hits.iter().filter(is_on_word).nth(armed.hit_limit.saturating_sub(1).into())
    });
    ends.map(|hit| hit.time).min()
}

/// Returns whether several places used up their hits, each on bytes of its own.
fn used_up_apart(places: &[ActivePlace], hits: &[(&Hit, ByteSet)]) -> bool {
    let (mut used, mut is_shared) = (ByteSet::default(), false);
    for place in places {
        let own = hits.iter().filter(|(hit, _)| place.armed.watched.saw(hit));
        let own: ByteSet = own.map(|(_, bytes)| *bytes).collect();
        (is_shared, used) = (is_shared || used.overlaps(own), used | own);
    }
    places.len() > 1 && places.iter().all(ActivePlace::is_used_up) && !is_shared
}

/// Returns the longest wait between one thread's hits and the next thread's, if each of so many
/// places had just one turn.
fn handover(window: &Window, places: usize) -> Option<Duration> {
    let handovers = window.hits.array_windows().filter(|[last, next]| last.tid != next.tid);
    let waits = Vec::from_iter(handovers.map(|[last, next]| next.time.since(last.time)));
    (waits.len() < places).then(|| waits.into_iter().max()).flatten()
}

/// Returns whether several places used up their hits side by side, and only they wrote. `hits` are
/// those from when two places were in view.
fn used_up_together(places: &[ActivePlace], hits: &[(&Hit, ByteSet)]) -> bool {
    // Each has to have been on the line both before and after another was.
    let runs_along = |place: &&ActivePlace| {
        let is_own = |hit| place.armed.watched.saw(hit);
        let turns = hits.chunk_by(|(a, _), (b, _)| is_own(a) == is_own(b));
        place.is_used_up() && turns.count() >= CONFIRMING_TRANSFERS
    };
    let together: Vec<_> = places.iter().filter(runs_along).collect();
    let mut writes = hits.iter().filter(|(hit, _)| hit.operand.kind.writes());
    together.len() > 1 && writes.all(|(hit, _)| together.iter().any(|it| it.armed.watched.saw(hit)))
}

/// Returns the time from the second place's arming until only one was left.
fn in_view_together(places: &[ActivePlace], closed: Time) -> Option<RangeInclusive<Time>> {
    let mut starts: Vec<_> = places.iter().map(|place| place.armed.time).collect();
    let mut ends: Vec<_> = places.iter().map(|place| place.used_up.unwrap_or(closed)).collect();
    starts.sort();
    ends.sort();
    Some(*starts.get(1)?..=*ends.iter().nth_back(1)?)
}

/// Returns the mean time between the hits of a thread that used them up, less the traps. Where
/// traps take most of its time, one interrupt would outweigh all the rest, so the longest gaps are
/// left out.
fn mean_own_gap(own: &[&Hit], trap: Duration) -> Duration {
    let mut gaps = gaps(own);
    if gaps.get(gaps.len() / 2).is_some_and(|median| *median < 2 * trap) {
        gaps.truncate(gaps.len() - (gaps.len() as f64 * INTERRUPTED_GAPS) as usize);
    }
    let own = gaps.iter().map(|gap| gap.saturating_sub(trap));
    own.fold(Duration::ZERO, Duration::saturating_add) / gaps.len().max(1) as u32
}
