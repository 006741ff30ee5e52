//! The model, fed with samples: for lines that watchpoints have not judged.

use c2c_ebpf::class::Level;
use c2c_model::{AccessKind, ByteSet, Code, Distance, MemoryLine, Owner, Site};
use rustc_hash::FxHashMap;

use crate::coherence::{Arrival, Arrivals, Layout, Use, User};
use crate::constants::{CONFIRMING_HITMS, CONFIRMING_OVERLAPS, FUNCTION_BYTES, TIMER_LAYOUT_ERROR};
use crate::count::{AccessKey, AccessTally, LineTally, Manner};

/// Samples show two users of a line, and some sign that they took it from each other.
pub struct Suspicion {
    /// Unset if they are too weak for a verdict.
    pub layout: Option<Layout>,
    /// By most of the HITMs.
    pub distance: Option<Distance>,
}

/// Gives the size of an instruction's memory operand, and what the instruction does to it, as far as
/// its machine code can be read. A hardware sample says neither.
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
struct Sighting<'a> {
    site: &'a Site,
    arrival: Arrival,
    /// Whether it is known not to write.
    only_reads: bool,
}

impl SampleReader<'_> {
    pub fn examine(&self, id: MemoryLine, line: &LineTally) -> Option<Suspicion> {
        let mut sightings = line.is_suspected().then(|| self.sightings(id, line))?;
        let first = sightings.first()?.arrival.access.user;
        sightings.iter().find(|sighting| sighting.arrival.access.user != first)?;
        keep_library_objects_whole(&mut sightings);
        let mut arrivals = arrivals(&sightings, |_| false);
        if self.are_from_ibs && arrivals.lack_a_side() {
            arrivals = self::arrivals(&sightings, |sighting| !sighting.only_reads);
        }

        let remote = remote_hitms(line);
        let convicts = |layout: &Layout| match line.transfers {
            // Timer samples alone do not convict user memory: threads that take turns look the
            // same.
            0 => {
                let shows_false_sharing =
                    line.overlaps >= CONFIRMING_OVERLAPS && layout.removable >= TIMER_LAYOUT_ERROR;
                id.owner == Owner::Kernel && (layout.removable == 0.0 || shows_false_sharing)
            }
            _ => !self.are_from_ibs || remote > 0 || stalled_users(&sightings) >= 2,
        };
        let distance = match line.transfers {
            0 => None,
            all if remote * 2 > all => Some(Distance::Further),
            _ => Some(Distance::SameCache),
        };
        let layout = line.transfers > 0 || id.owner == Owner::Kernel;
        Some(Suspicion {
            layout: layout.then(|| Layout::best(&arrivals)).flatten().filter(convicts),
            distance,
        })
    }

    fn sightings<'a>(&self, id: MemoryLine, line: &'a LineTally) -> Vec<Sighting<'a>> {
        let mut decoded = FxHashMap::default();
        let sighting = |(key, row): (&'a AccessKey, &AccessTally)| {
            // Kernel code runs on behalf of whichever thread is there.
            let user = key.who.map(|who| match id.owner {
                Owner::Kernel => User(who.cpu.0.into()),
                _ => User(who.tid.0),
            })?;
            let (size, kind, stalls) = match key.manner {
                Manner::Decoded { size, kind, .. } => {
                    (size.unwrap_or(8), Some(kind), line.transfers == 0)
                }
                Manner::Hardware { class, .. } => {
                    let (size, kind) = *decoded.entry(key.site.serial()).or_insert_with(|| {
                        key.site.code.as_ref().map(self.operands).unwrap_or_default()
                    });
                    // Without the instruction, only the first byte is known.
                    (size.unwrap_or(1), kind, class.proves_sharing())
                }
            };
            let writes = key.kind().writes() || kind.is_some_and(AccessKind::writes);
            let access = Use { user, bytes: ByteSet::at(key.offset, size), writes };
            let stalled = if stalls { row.samples } else { 0 };
            let arrival = Arrival { access, samples: row.samples + row.watch_hits, stalled };
            Some(Sighting { site: &key.site, arrival, only_reads: kind == Some(AccessKind::Load) })
        };
        line.rows.iter().filter_map(sighting).filter(|it| it.arrival.samples > 0).collect()
    }
}

fn arrivals(sightings: &[Sighting], may_write: impl Fn(&Sighting) -> bool) -> Arrivals {
    let mut sums: FxHashMap<Use, Arrival> = FxHashMap::default();
    for sighting in sightings {
        let Arrival { mut access, samples, stalled } = sighting.arrival;
        access.writes |= may_write(sighting);
        let sum = sums.entry(access).or_insert(Arrival { access, samples: 0, stalled: 0 });
        (sum.samples, sum.stalled) = (sum.samples + samples, sum.stalled + stalled);
    }
    Arrivals::new(sums.into_values())
}

/// Samples do not show which accesses one transfer serves. So a load in the C library counts as one
/// of the bytes that the same function writes: a mutex reads its own kind beside its lock word, and
/// a program cannot part the two.
fn keep_library_objects_whole(sightings: &mut [Sighting]) {
    let mut writers: FxHashMap<User, Vec<(&Site, ByteSet)>> = FxHashMap::default();
    for Sighting { site, arrival: Arrival { access, .. }, .. } in &*sightings {
        if access.writes && site.is_in_c_library() {
            writers.entry(access.user).or_default().push((site, access.bytes));
        }
    }
    for Sighting { site, arrival: Arrival { access, .. }, .. } in sightings {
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
        matches!(key.manner, Manner::Hardware { class, .. } if class.level() == Level::RemoteHitm)
    });
    rows.map(|(_, row)| row.samples).sum()
}

/// A thread finds its own data outside its core only now and then, and never two threads on a line.
fn stalled_users(sightings: &[Sighting]) -> usize {
    let mut stalls: FxHashMap<User, u64> = FxHashMap::default();
    sightings
        .iter()
        .for_each(|it| *stalls.entry(it.arrival.access.user).or_default() += it.arrival.stalled);
    stalls.into_values().filter(|stalls| *stalls >= CONFIRMING_HITMS).count()
}
