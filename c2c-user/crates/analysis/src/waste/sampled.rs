//! Feeds the model with samples, for lines that watchpoints have not judged.

use c2c_ebpf::class::Level;
use c2c_model::{AccessKind, ByteSet, Code, Distance, MemoryLine, Owner, Site};
use rustc_hash::FxHashMap;

use crate::coherence::{Arrival, Arrivals, ByteUse, LineLayout, User};
use crate::constants::{CONFIRMING_HITMS, CONFIRMING_OVERLAPS, FUNCTION_BYTES, TIMER_LAYOUT_ERROR};
use crate::count::{AccessInfo, AccessKey, AccessTally, LineTally};

/// What samples show of a line that two users seem to have taken from each other.
pub struct Suspicion {
    /// It is unset if the samples are too weak for a verdict.
    pub layout: Option<LineLayout>,
    /// The distance of most of the HITMs.
    pub distance: Option<Distance>,
}

/// Gives the size of an instruction's memory operand, and what the instruction does to it, as far
/// as its machine code can be read. A hardware sample says neither.
pub type Operands<'a> = &'a (dyn Fn(&Code) -> (Option<u8>, Option<AccessKind>) + Sync);

/// Reads a line's samples for signs of contention.
#[derive(Clone, Copy)]
pub struct SampleReader<'a> {
    pub operands: Operands<'a>,
    /// IBS reports an instruction that reads and writes as a load. It also marks any modified line
    /// from the local core complex as a HITM, though the thread may have written it itself.
    pub are_from_ibs: bool,
}

/// One instruction's samples on some bytes, by one user.
struct SampledAccess<'a> {
    site: &'a Site,
    arrival: Arrival,
    /// Whether it is known not to write.
    only_reads: bool,
}

impl SampleReader<'_> {
    /// Returns what a line's samples show, or `None` if they show no second user.
    pub fn examine(&self, id: MemoryLine, line: &LineTally) -> Option<Suspicion> {
        let mut accesses = line.is_suspected().then(|| self.accesses(id, line))?;
        let first = accesses.first()?.arrival.access.user;
        accesses.iter().find(|sampled| sampled.arrival.access.user != first)?;
        keep_library_objects_whole(&mut accesses);
        let mut arrivals = arrivals(&accesses, |_| false);
        if self.are_from_ibs && arrivals.lack_a_user() {
            arrivals = self::arrivals(&accesses, |sampled| !sampled.only_reads);
        }

        let remote = remote_hitms(line);
        let confirms = |layout: &LineLayout| match line.transfers {
            // Timer samples alone do not confirm user memory, since threads that take turns look
            // the same.
            0 => {
                let shows_false_sharing =
                    line.overlaps >= CONFIRMING_OVERLAPS && layout.removable >= TIMER_LAYOUT_ERROR;
                id.owner == Owner::Kernel && (layout.removable == 0.0 || shows_false_sharing)
            }
            _ => !self.are_from_ibs || remote > 0 || stalled_users(&accesses) >= 2,
        };
        let distance = match line.transfers {
            0 => None,
            all if remote * 2 > all => Some(Distance::Further),
            _ => Some(Distance::SameCache),
        };
        let can_judge = line.transfers > 0 || id.owner == Owner::Kernel;
        let layout = can_judge.then(|| LineLayout::best(&arrivals)).flatten().filter(confirms);
        Some(Suspicion { layout, distance })
    }

    fn accesses<'a>(&self, id: MemoryLine, line: &'a LineTally) -> Vec<SampledAccess<'a>> {
        let mut decoded = FxHashMap::default();
        let sampled = |(key, row): (&'a AccessKey, &AccessTally)| {
            // Kernel code runs on behalf of whichever thread is there.
            let user = key.who.map(|who| match id.owner {
                Owner::Kernel => User(who.cpu.0.into()),
                _ => User(who.tid.0),
            })?;
            let (size, kind, stalls) = match key.info {
                AccessInfo::Decoded { size, kind, .. } => {
                    (size.unwrap_or(8), Some(kind), line.transfers == 0)
                }
                AccessInfo::Hardware { class, .. } => {
                    let (size, kind) = *decoded.entry(key.site.serial()).or_insert_with(|| {
                        key.site.code.as_ref().map(self.operands).unwrap_or_default()
                    });
                    // Without the instruction, only the first byte is known.
                    (size.unwrap_or(1), kind, class.proves_sharing())
                }
            };
            let writes = key.kind().writes() || kind.is_some_and(AccessKind::writes);
            let access = ByteUse { user, bytes: ByteSet::at(key.offset, size), writes };
            let stalled = if stalls { row.samples } else { 0 };
            let arrival = Arrival { access, samples: row.samples + row.watch_hits, stalled };
            Some(SampledAccess {
                site: &key.site,
                arrival,
                only_reads: kind == Some(AccessKind::Load),
            })
        };
        line.rows.iter().filter_map(sampled).filter(|it| it.arrival.samples > 0).collect()
    }
}

fn arrivals(accesses: &[SampledAccess], may_write: impl Fn(&SampledAccess) -> bool) -> Arrivals {
    let mut sums: FxHashMap<ByteUse, Arrival> = FxHashMap::default();
    for sampled in accesses {
        let Arrival { mut access, samples, stalled } = sampled.arrival;
        access.writes |= may_write(sampled);
        let sum = sums.entry(access).or_insert(Arrival { access, samples: 0, stalled: 0 });
        (sum.samples, sum.stalled) = (sum.samples + samples, sum.stalled + stalled);
    }
    Arrivals::new(sums.into_values())
}

/// Counts a load in the C library as one of the bytes that the same function writes. Samples do not
/// show which accesses one transfer serves, but a mutex reads its own kind beside its lock word,
/// and a program cannot part the two.
fn keep_library_objects_whole(accesses: &mut [SampledAccess]) {
    let mut writers: FxHashMap<User, Vec<(&Site, ByteSet)>> = FxHashMap::default();
    for SampledAccess { site, arrival: Arrival { access, .. }, .. } in &*accesses {
        if access.writes && site.is_in_c_library() {
            writers.entry(access.user).or_default().push((site, access.bytes));
        }
    }
    for SampledAccess { site, arrival: Arrival { access, .. }, .. } in accesses {
        let apart = |other: &Site| other.place.offset.abs_diff(site.place.offset);
        let own = writers.get(&access.user).filter(|_| !access.writes).into_iter().flatten();
        let near =
            own.filter(|(it, _)| it.place.owner == site.place.owner && apart(it) < FUNCTION_BYTES);
        access.bytes =
            near.min_by_key(|(it, _)| apart(it)).map_or(access.bytes, |(_, bytes)| *bytes);
    }
}

fn remote_hitms(line: &LineTally) -> u64 {
    let rows = line.rows.iter().filter(|(key, _)| {
        matches!(key.info, AccessInfo::Hardware { class, .. } if class.level() == Level::RemoteHitm)
    });
    rows.map(|(_, row)| row.samples).sum()
}

/// Counts the users with enough HITMs. A thread finds its own data outside its core only now and
/// then, and that never happens to two threads on one line.
fn stalled_users(accesses: &[SampledAccess]) -> usize {
    let mut stalls: FxHashMap<User, u64> = FxHashMap::default();
    for SampledAccess { arrival, .. } in accesses {
        *stalls.entry(arrival.access.user).or_default() += arrival.stalled;
    }
    stalls.into_values().filter(|stalls| *stalls >= CONFIRMING_HITMS).count()
}
