//! The samples of some period of time, merged by line.

use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use c2c_ebpf::class::{Class, Flag, Op};
use c2c_model::{
    AccessKind, Address, ByteSet, Call, Counters, Cpu, EvidenceCounts, Mapping, Memory, MemoryLine,
    Outcome, Pid, Samples, Site, Text, Tid, Time,
};
use c2c_report::caveats::Unresolved;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::charge::{Charge, ChargeKey};
use super::sites::CallerSites;
use crate::constants::{CONFIRMING_HITMS, HOT_SAMPLES, HOT_SHARE};

/// The samples of some period, counted by line, by instruction, by thread and by executable.
#[derive(Clone, Debug, Default)]
pub struct SampleTally {
    pub start: Time,
    pub end: Time,
    pub lines: FxHashMap<MemoryLine, LineTally>,
    pub sites: FxHashMap<Site, SiteTally>,
    pub threads: FxHashMap<Tid, ThreadTally>,
    pub executables: FxHashMap<Text, ExecutableTally>,
    pub timer_samples: Samples,
    /// The target's CPU time, in timer periods: what the samples that were not lost stand for.
    pub periods: u64,
    pub unresolved: Unresolved,
    pub hardware_samples: Samples,
    pub hardware: Counters,
}

impl SampleTally {
    pub fn starting(start: Time) -> Self {
        Self { start, end: start, ..Self::default() }
    }

    pub fn duration(&self) -> Duration {
        self.end.since(self.start)
    }

    pub fn row_count(&self) -> usize {
        self.lines.values().map(|line| line.rows.len()).sum()
    }

    /// Returns how many timer samples stand for the target's CPU time.
    pub fn cpu_samples(&self) -> u64 {
        self.timer_samples.total - self.timer_samples.lost
    }

    /// Returns how many timer periods a sample stands for, on average.
    pub fn mean_pace(&self) -> f64 {
        (self.periods as f64 / self.cpu_samples().max(1) as f64).max(1.0)
    }

    /// Returns the same share of an executable's samples as some periods are of its time.
    pub fn samples_of(&self, executable: &Text, periods: f64) -> f64 {
        let own = self.executables.get(executable).filter(|own| own.periods > 0);
        own.map_or(periods, |own| periods * (own.samples as f64 / own.periods as f64))
    }

    /// Returns whether a line has too much of some thread's time, or too many HITMs, to be judged
    /// by what other lines showed.
    pub fn is_hot(&self, line: &LineTally) -> bool {
        let is_much = |(tid, samples): (Option<Tid>, u64)| {
            let all = tid.and_then(|tid| self.threads.get(&tid)).map(|thread| thread.samples);
            samples >= HOT_SAMPLES
                && samples as f64 >= HOT_SHARE * all.unwrap_or(self.cpu_samples()) as f64
        };
        self.has_many_hitms(line)
            || line.timer_samples >= HOT_SAMPLES
                && line.samples_by_thread().into_iter().any(is_much)
    }

    pub fn has_many_hitms(&self, line: &LineTally) -> bool {
        line.transfers >= CONFIRMING_HITMS.saturating_mul(self.duration().as_secs().max(1))
    }

    /// Adds a later tally, with those of its lines that are `wanted`.
    pub fn absorb(&mut self, later: &Self, wanted: impl Fn(&MemoryLine) -> bool) {
        self.end = later.end;
        for (id, line) in later.lines.iter().filter(|(id, _)| wanted(id)) {
            *self.lines.entry(*id).or_insert_with(|| LineTally::new(line.place.clone())) += line;
        }
        for (site, tally) in &later.sites {
            let sum = self.sites.entry(site.clone()).or_default();
            sum.resolved += tally.resolved;
            sum.early += tally.early;
            sum.split_locks += tally.split_locks;
        }
        for (tid, thread) in &later.threads {
            let sum = self.threads.entry(*tid).or_default();
            sum.samples += thread.samples;
            sum.periods += thread.periods;
            sum.name = thread.name.clone().or(sum.name.take());
            sum.process = thread.process.clone().or(sum.process.take());
        }
        for (path, executable) in &later.executables {
            let sum = self.executables.entry(path.clone()).or_default();
            sum.samples += executable.samples;
            sum.periods += executable.periods;
            sum.in_parallel += executable.in_parallel;
            sum.unresolved += executable.unresolved;
            sum.unstalled += executable.unstalled;
        }
        self.timer_samples += later.timer_samples;
        self.periods += later.periods;
        self.unresolved.early += later.unresolved.early;
        self.unresolved.undecodable += later.unresolved.undecodable;
        self.unresolved.overwritten += later.unresolved.overwritten;
        self.hardware_samples += later.hardware_samples;
        self.hardware += &later.hardware;
    }
}

/// The timer samples at one instruction.
#[derive(Clone, Copy, Debug, Default)]
pub struct SiteTally {
    /// Samples whose data address is known.
    pub resolved: u64,
    /// Samples that came before the recipe.
    pub early: u64,
    /// Timer periods in which it was a locked access that straddled two lines.
    pub split_locks: u64,
}

impl SiteTally {
    /// Returns how many samples each resolved one stands for. It is at most two, since a handful of
    /// resolved samples cannot speak for many early ones.
    pub fn correction(self) -> f64 {
        1.0 + (self.early as f64 / self.resolved.max(1) as f64).min(1.0)
    }
}

/// The timer samples of one thread, and the timer periods that they stand for.
#[derive(Clone, Debug, Default)]
pub struct ThreadTally {
    pub samples: u64,
    pub periods: u64,
    pub name: Option<Text>,
    /// Its process, and that one's executable, as of its latest timer sample.
    pub process: Option<(Pid, Text)>,
}

/// The timer samples of all the processes that run one executable.
#[derive(Clone, Copy, Debug, Default)]
pub struct ExecutableTally {
    pub samples: u64,
    pub periods: u64,
    pub in_parallel: u64,
    pub unresolved: u64,
    pub unstalled: u64,
}

/// Where a line is mapped in the first process that was seen to use it.
#[derive(Clone, Debug, Default)]
pub struct LinePlace {
    pub address: Address,
    pub mapping: Option<Arc<Mapping>>,
    /// The code of the file that the line may be a global of.
    pub image: Option<Arc<Mapping>>,
}

impl LinePlace {
    /// Returns whether the line may hold globals. Only the image's own headers can tell for sure.
    pub fn may_be_global(&self) -> bool {
        let near = |image: &Arc<Mapping>| self.address.0.saturating_sub(image.end.0) < 16 << 20;
        self.image.as_ref().is_some_and(near)
            && self.mapping.as_ref().is_some_and(|it| it.memory != Memory::Heap)
    }
}

/// All that was counted on one cache line.
#[derive(Clone, Debug, Default)]
pub struct LineTally {
    pub place: LinePlace,
    /// Rows are large, so the empty slots of a plain hash map would be a third of a profile.
    pub rows: IndexMap<AccessKey, AccessTally, FxBuildHasher>,
    /// For a line of shared memory: the address at which each thread last used it.
    pub addresses: FxHashMap<Tid, Address>,
    pub timer_samples: u64,
    /// Timer samples close in time to another thread's on another CPU, one of them a write.
    pub overlaps: u64,
    /// Hardware samples that found the line in another core's cache.
    pub transfers: u64,
    /// How many visits found it in use, and how many of those saw enough transfers to confirm it.
    pub windows: u64,
    pub confirmed_windows: u64,
    /// The latest layout that was found to save anything, as the bytes that each of its lines
    /// takes.
    pub layout: Option<Vec<ByteSet>>,
    /// The charges of the seconds that have ended. Samples that were cleared have none.
    pub charges: IndexMap<ChargeKey, Charge, FxBuildHasher>,
}

impl LineTally {
    pub fn new(place: LinePlace) -> Self {
        Self { place, ..Self::default() }
    }

    pub fn add_samples(&mut self, key: AccessKey, tally: AccessTally) {
        match key.info {
            AccessInfo::Decoded { .. } => self.timer_samples += tally.samples + tally.chased,
            AccessInfo::Hardware { class, .. } if class.proves_sharing() => {
                self.transfers += tally.samples
            }
            AccessInfo::Hardware { .. } => {}
        }
        *self.rows.entry(key).or_default() += tally;
    }

    pub fn samples_by_thread(&self) -> FxHashMap<Option<Tid>, u64> {
        let mut threads = FxHashMap::default();
        for (key, row) in self.rows.iter().filter(|(key, _)| !key.is_hardware()) {
            *threads.entry(key.tid()).or_default() += row.samples + row.chased;
        }
        threads
    }

    pub fn add_charges(&mut self, charges: impl IntoIterator<Item = (ChargeKey, Charge)>) {
        for (key, charge) in charges {
            *self.charges.entry(key).or_default() += &charge;
        }
    }

    pub fn counts(&self) -> EvidenceCounts {
        let Self { timer_samples, windows, confirmed_windows, transfers, .. } = *self;
        EvidenceCounts { timer_samples, windows, confirmed_windows, transfers }
    }

    /// Returns whether it may be part of a finding.
    pub fn matters(&self) -> bool {
        self.shows_sharing() || !self.charges.is_empty()
    }

    /// Returns whether its own samples or windows show a second user.
    pub fn shows_sharing(&self) -> bool {
        self.is_suspected() || self.confirmed_windows > 0
    }

    /// Returns whether samples alone show a second user.
    pub fn is_suspected(&self) -> bool {
        self.overlaps > 0 || self.transfers > 0
    }
}

impl AddAssign<&Self> for LineTally {
    fn add_assign(&mut self, other: &Self) {
        for (key, row) in &other.rows {
            *self.rows.entry(key.clone()).or_default() += *row;
        }
        self.addresses.extend(&other.addresses);
        self.timer_samples += other.timer_samples;
        self.overlaps += other.overlaps;
        self.transfers += other.transfers;
        self.windows += other.windows;
        self.confirmed_windows += other.confirmed_windows;
        self.layout = other.layout.clone().or(self.layout.take());
        self.add_charges(other.charges.iter().map(|(key, charge)| (key.clone(), *charge)));
    }
}

/// What the accesses in one row of a line have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AccessKey {
    /// It is unset in rows that were totalled to bound memory.
    pub who: Option<Accessor>,
    pub site: Site,
    /// The callers as frame pointers give them, and then as unwinding without them does.
    pub callers: Option<CallerSites>,
    pub returns: Option<CallerSites>,
    /// It is negative if the access starts in the line before.
    pub offset: i8,
    pub info: AccessInfo,
}

/// The thread that made an access, and where it ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Accessor {
    pub pid: Pid,
    pub tid: Tid,
    pub cpu: Cpu,
    /// Where this process has the row's instruction.
    pub code: Address,
}

/// What an access's source says about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessInfo {
    /// The timer or a watchpoint saw it. Without a size, only the word is known. Only a watchpoint
    /// shows an access's `outcome`, and that it `sweeps`.
    Decoded { size: Option<u8>, kind: AccessKind, outcome: Outcome, sweeps: bool },
    /// The hardware sampled it. `physical` is the line's physical address, or zero.
    Hardware { class: Class, physical: Address },
}

impl AccessKey {
    /// Returns the callers, innermost first. A walk by frame pointers skips the caller of a
    /// function that has none, such as a lock's, so it only adds what lies beyond the unwound ones.
    pub fn calls(&self) -> impl Iterator<Item = &Call> + Clone {
        let [returns, walked] =
            [&self.returns, &self.callers].map(|it| it.as_deref().map_or(&[][..], Vec::as_slice));
        returns.iter().chain(walked.iter().skip_while(move |call| returns.contains(call)))
    }

    /// Returns the instruction, and then the calls that led to it.
    pub fn path(&self) -> impl Iterator<Item = &Site> {
        [&self.site].into_iter().chain(self.calls().map(|(_, call)| call))
    }

    pub fn tid(&self) -> Option<Tid> {
        self.who.map(|who| who.tid)
    }

    pub fn kind(&self) -> AccessKind {
        match self.info {
            AccessInfo::Decoded { kind, .. } => kind,
            AccessInfo::Hardware { class, .. } if class.has(Flag::Locked) => AccessKind::Rmw,
            AccessInfo::Hardware { class, .. } if class.op() == Op::Store => AccessKind::Store,
            AccessInfo::Hardware { .. } => AccessKind::Load,
        }
    }

    pub fn is_hardware(&self) -> bool {
        matches!(self.info, AccessInfo::Hardware { .. })
    }
}

/// The counts of one row of a line.
#[derive(Clone, Copy, Debug, Default)]
pub struct AccessTally {
    /// They are the timer's or the hardware's, as the key says.
    pub samples: u64,
    /// Timer samples whose loaded pointer led here; see [`c2c_model::Sampled::Chase`].
    pub chased: u64,
    pub watch_hits: u64,
    pub cycles: u64,
}

impl AddAssign for AccessTally {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.chased += other.chased;
        self.watch_hits += other.watch_hits;
        self.cycles = self.cycles.saturating_add(other.cycles);
    }
}
