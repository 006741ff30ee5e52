//! The cure for true sharing, which depends on what the shared bytes are for.

use std::collections::{BTreeMap, BTreeSet};

use c2c_model::{AccessKind, AddResult, Language, mentions};
use c2c_report::{Cure, Remedy, Storage};

use super::facts::Facts;
use super::parts::{LinePart, hits};
use super::writes;

const BARRIERS: &[&str] = &["barrier", "phaser", "rendezvous"];
/// A collector's barriers, and a CPU's, are no meeting of threads.
const OTHER_BARRIERS: &[&str] = &["write", "read", "load", "store", "memory", "gc", "card"];
const SIGNALS: &[&str] =
    &["cond", "condvar", "sem", "semaphore", "notify", "park", "unpark", "waker"];
const REFERENCE_COUNTS: &[&str] = &["strong", "refcount", "refcnt", "refs", "references"];
const SLOTS: &[&str] = &["slot", "slots", "cell", "cells"];
const QUEUES: &[&str] = &[
    "queue", "ring", "fifo", "deque", "channel", "chan", "mpsc", "mpmc", "spsc", "enqueue",
    "dequeue", "mailbox", "chansend", "chanrecv",
];

/// What the shared bytes are for.
#[derive(Clone, Copy)]
enum Role {
    /// It is the kernel's list of the threads that sleep on some lock.
    Sleepers,
    ReferenceCount,
    Statistic,
    Barrier,
    Lock,
    Signal,
    Queue,
    /// It is a counter, and the result of each add is used.
    Sequence,
    /// It has one writer.
    Published,
    /// It is an element that a parallel loop gives now to one thread, and now to another.
    Migrating,
    /// Several threads store to it.
    Overwritten,
    Unknown,
}

/// Returns the cure for a finding's true sharing, and whether that leaves its line with no shared
/// write, which ends any false sharing too.
pub fn cure(facts: &Facts) -> (Cure, bool) {
    let part = facts.parts().find(|part| part.is_shared());
    let (remedy, how) = part.map_or(Role::Unknown, |part| Role::of(part, facts)).cure(facts);
    let name = part.map(|part| format!(", {part}")).unwrap_or_default();
    let removes = matches!(remedy, Remedy::ShardStatistic | Remedy::RemoveWrite | Remedy::Reduce);
    let cure = Cure::new(remedy, format!("threads use the same bytes{name}. {how}"));
    (cure, removes && part.is_some_and(writes::has_all))
}

/// Returns whether its writers each write it from code of their own, as a producer and a consumer
/// do.
fn has_sides(part: &LinePart) -> bool {
    let mut writers = BTreeMap::<_, BTreeSet<_>>::new();
    for access in part.writes() {
        writers.entry(access.code_address).or_default().insert(access.tid);
    }
    writers.values().all(|threads| threads.len() < part.writers.len())
}

impl Role {
    /// Works out what a part is for. What the instructions do counts for more than a name does.
    fn of(part: &LinePart, facts: &Facts) -> Self {
        let beside =
            || facts.parts().filter(|it| std::ptr::eq(it.line, part.line) && it.is_shared());
        let is_seldom_read = hits(part.of_kind(AccessKind::Load)) <= hits(part.writes()) / 4;
        let draws = |it: &LinePart| it.writes().any(|access| access.sum == Some(AddResult::Used));
        let is_set =
            |it: &LinePart| it.writers.len() > 1 && it.of_kind(AccessKind::Store).next().is_some();
        // A barrier's count is reset, and a ticket lock's turn is stored beside its count.
        let is_barrier = |it: &LinePart| {
            it.mentions(BARRIERS) && !it.mentions(OTHER_BARRIERS) || draws(it) && is_set(it)
        };
        let has_lock =
            beside().any(LinePart::is_lock) || beside().any(draws) && beside().any(is_set);
        let is_statistic = |it: &LinePart| {
            it.writes().all(|it| it.sum == Some(AddResult::Ignored)) && is_seldom_read
        };
        let is_spread = facts.finding.line_count > 2;
        if part.line.storage == Storage::Kernel && part.mentions(&["futex"]) {
            Self::Sleepers
        } else if beside().any(is_barrier) && !beside().all(is_statistic) {
            Self::Barrier
        } else if has_lock {
            Self::Lock
        } else if part.counts_references() {
            Self::ReferenceCount
        } else if is_statistic(part) && part.writers.len() > 1 {
            Self::Statistic
        } else if part.members().any(|name| mentions(name, REFERENCE_COUNTS)) {
            Self::ReferenceCount
        } else if part.mentions(QUEUES) || is_spread && part.mentions(SLOTS) {
            Self::Queue
        } else if part.mentions(SIGNALS) {
            Self::Signal
        } else if part.writers.len() == 1 {
            if is_spread { Self::Queue } else { Self::Published }
        } else if part.writes().all(|access| access.sum == Some(AddResult::Used)) {
            Self::Sequence
        } else if is_spread && facts.is_openmp() && part.of_kind(AccessKind::Store).next().is_some()
        {
            Self::Migrating
        } else if !part.writes().all(|access| access.kind == Some(AccessKind::Store)) {
            Self::Unknown
        } else if has_sides(part) {
            Self::Queue
        } else {
            Self::Overwritten
        }
    }

    fn cure(self, facts: &Facts) -> (Remedy, String) {
        let shard = match facts.dialect.language {
            Some(Language::Java) => "shard it by thread, as LongAdder does",
            Some(Language::Go) => "shard it by goroutine and sum on reading",
            _ => "shard it by thread and sum on reading",
        };
        let (remedy, text) = match self {
            Self::Statistic | Self::Unknown if facts.is_openmp() => (
                Remedy::Reduce,
                "If it is a sum or another result of the loop, replace the atomic update with an \
                 OpenMP reduction(+:...) clause.",
            ),
            Self::Statistic => {
                let text = format!(
                    "It is a statistic: threads add to it, and hardly read it. So {shard}, or add \
                     up locally and publish less often."
                );
                return (Remedy::ShardStatistic, text);
            }
            Self::Unknown => {
                let adder =
                    if facts.dialect.is(Language::Java) { ", as in a LongAdder," } else { "" };
                let text = format!(
                    "Update it less often, by doing more work for each update, or give each \
                     thread its own. If it only counts, a count for each thread{adder} will do."
                );
                return (Remedy::ShareLess, text);
            }
            Self::Sleepers => (
                Remedy::SplitLock,
                "This is the kernel's list of the threads that sleep on a lock or a condition, \
                 and needs no change itself. It is busy because your threads keep waiting for one \
                 another: cure the finding on that lock, or see its callers with -g.",
            ),
            Self::Migrating => (
                Remedy::DealBlocks,
                "A parallel loop gives an element to another thread on each pass, so its line \
                 follows. Use schedule(static), with no chunk size, on every loop over this array.",
            ),
            Self::Barrier => (
                Remedy::MeetLessOften,
                "It is a barrier, which every thread has to write. Meet less often: do more work \
                 between two meetings, or wait only for the neighbours whose results are needed. \
                 With many threads, a tree of barriers spreads the writes.",
            ),
            Self::Lock => (
                Remedy::SplitLock,
                "A lock's line moves with each turn at the lock. Take it less often, by batching \
                 more work into each turn, or split the data, with a lock for each shard. A read \
                 lock is written too, so give data that is mostly read a copy for each thread.",
            ),
            Self::Signal => (
                Remedy::BatchQueue,
                "Threads use it to wake each other. Wake them less often, by handing over work in \
                 batches.",
            ),
            Self::Queue => (
                Remedy::BatchQueue,
                "It is handed from one thread to another, as a queue's slots and indexes are, so \
                 its line has to move. Move more each time: put and take items in batches, let \
                 each side keep a copy of the other's index, and keep the consumer from following \
                 right behind the producer.",
            ),
            Self::ReferenceCount => (
                Remedy::Borrow,
                "Keep one reference for each thread and borrow from it, instead of copying it on \
                 each use.",
            ),
            Self::Sequence => (
                Remedy::TakeBlocks,
                "Each add's result is used, as a ticket or an id is, so separate counts would not \
                 do. Let each thread take a block of numbers at a time.",
            ),
            Self::Published => (
                Remedy::WriteLessOften,
                "Write it less often, by batching updates, or let readers keep a copy and check \
                 it less often.",
            ),
            Self::Overwritten => (
                Remedy::RemoveWrite,
                "Several threads overwrite it with plain stores. If it is only a hint, such as \
                 the last result or a time of last use, remove the write, or keep one for each \
                 thread. If it is guarded by a lock, or threads wait for it to change, have them \
                 do so less often.",
            ),
        };
        (remedy, text.into())
    }
}
