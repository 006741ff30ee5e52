//! Every workload, and the right answer for it. Each source file opens with what it does.

use super::Expect::{self, FalseSharing, Innocent, Mixed, TrueSharing};
use super::Workload;

pub const fn case(
    name: &'static str,
    source: &'static str,
    flags: &'static str,
    expect: Expect,
) -> Workload {
    Workload { name, source, flags, library: None, seconds: 2.0, counted_share: 1.0, expect }
}

/// Makes a workload in which the work of only one of the two threads counts.
const fn one_sided(workload: Workload) -> Workload {
    Workload { counted_share: 0.5, ..workload }
}

#[rustfmt::skip]
pub const WORKLOADS: &[Workload] = &[
    // Adjacent counters, however they are built.
    case("counters-c", "c/counters.c", "-no-pie -fno-pie", FalseSharing),
    case("counters-pie", "c/counters.c", "-pie -fpie", FalseSharing),
    case("counters-stripped", "c/counters.c", "-s", FalseSharing),
    case("counters-cpp", "cpp/counters.cpp", "", FalseSharing),
    case("counters-rust", "rust/counters.rs", "", FalseSharing),
    case("counters-go", "go/counters.go", "", FalseSharing),
    case("counters-java", "java/Cursors.java", "", FalseSharing),
    Workload {
        library: Some("c/metrics_library.c"),
        ..case("shared-library", "c/linked.c", "-lworkload", FalseSharing)
    },
    Workload {
        library: Some("c/metrics_library.c"),
        ..case("dlopen", "c/plugin.c", "", FalseSharing)
    },
    case("thread-local", "c/thread_local.c", "", FalseSharing),
    // Hard to see.
    one_sided(case("silent-writer", "c/config.c", "", FalseSharing)),
    one_sided(case("opposite-ends", "c/config.c", "-DGAP=48", FalseSharing)),
    case("one-byte", "c/narrow.c", "-DBITS=8", FalseSharing),
    case("two-bytes", "c/narrow.c", "-DBITS=16", FalseSharing),
    case("four-bytes", "c/narrow.c", "-DBITS=32", FalseSharing),
    case("vector-sse", "c/vector.c", "-DBYTES=16", FalseSharing),
    case("vector-avx", "c/vector.c", "-DBYTES=32 -mavx", FalseSharing),
    case("unoptimised-global", "c/regression.c", "-O0", FalseSharing),
    case("unoptimised-stack", "c/regression.c", "-O0 -DON_STACK", FalseSharing),
    one_sided(case("list-walk", "c/list_walk.c", "", FalseSharing)),
    case("two-processes", "c/scoreboard.c", "", FalseSharing),
    case("lock-neighbour", "c/lock_neighbour.c", "", FalseSharing),
    case("heap-blocks", "c/heap_blocks.c", "", FalseSharing),
    case("many-threads", "c/pool_stats.c", "-DTHREADS=8", FalseSharing),
    case("long-jobs", "c/pool_stats.c", "-DROUNDS=100", FalseSharing),
    Workload {
        seconds: 0.5,
        ..case("half-a-second", "c/pool_stats.c", "", FalseSharing)
    },
    // Spread over an array.
    case("histogram-16", "c/histogram.c", "-DLINES=16", FalseSharing),
    case("histogram-256", "c/histogram.c", "-DLINES=256", FalseSharing),
    case("histogram-4096", "c/histogram.c", "-DLINES=4096", FalseSharing),
    case("histogram-hot-line", "c/histogram.c", "-DLINES=256 -DHOT_TOTALS", FalseSharing),
    case("connections", "c/connections.c", "", FalseSharing),
    case("cyclic-loop", "c/cyclic_loop.c", "", FalseSharing),
    // Data structures.
    case("arenas", "c/arenas.c", "", FalseSharing),
    case("count-and-limit", "c/mixed.c", "", Mixed),
    case("ring", "cpp/ring.cpp", "", FalseSharing),
    case("make-shared", "cpp/shared_ptr.cpp", "", FalseSharing),
    case("striped-locks", "cpp/striped_map.cpp", "", FalseSharing),
    case("shards-rust", "rust/shards.rs", "", FalseSharing),
    case("arc", "rust/arc.rs", "", FalseSharing),
    case("shards-go", "go/shards.go", "", FalseSharing),
    case("stripes-java", "java/Stripes.java", "", FalseSharing),
    // Each of these misleads a rule of thumb.
    case("hazard-slots", "c/hazard_slots.c", "", FalseSharing),
    case("two-free-lists", "c/free_lists.c", "", Mixed),
    case("straddling", "c/straddling.c", "", FalseSharing),
    case("nil-check", "go/nil_check.go", "", FalseSharing),
    case("dirty-map", "c/dirty_map.c", "", FalseSharing),
    case("dealt-rows", "c/dealt_rows.c", "", FalseSharing),
    case("short-jobs", "c/short_jobs.c", "", FalseSharing),
    case("ticket-queue", "c/ticket_queue.c", "", FalseSharing),
    case("spinners", "c/spinners.c", "", Mixed),
    case("flag-and-count", "c/mixed.c", "-DAT_ONCE", Mixed),
    case("seldom-counted", "c/seldom_counted.c", "", Mixed),
    // Each of these needs another kind of edit.
    case("mid-line-records", "c/mid_line_records.c", "", FalseSharing),
    case("interleaved-fields", "c/interleaved_fields.c", "", FalseSharing),
    case("separate-variables", "c/variables.c", "-fno-toplevel-reorder", FalseSharing),
    // Contended, but not for want of padding.
    case("one-counter", "c/ticket.c", "", TrueSharing("both add to one counter")),
    case("shared-table", "c/connections.c", "-DSAME_FIELD",
        TrueSharing("both add to the same field of each entry")),
    case("mutex", "c/mutex.c", "", TrueSharing("both take one mutex")),
    case("mutex-with-data", "c/mutex.c", "-DWITH_DATA",
        TrueSharing("only the holder touches the data")),
    case("spinlock-with-data", "c/spinlock.c", "", TrueSharing("only the holder touches the data")),
    case("seqlock", "c/seqlock.c", "", TrueSharing("the reader reads all that is written")),
    case("refcount", "cpp/shared_ptr.cpp", "-DBOTH_COPY", TrueSharing("both change one count")),
    case("work-queue", "cpp/work_queue.cpp", "", TrueSharing("only the holder touches the queue")),
    case("rwlock", "rust/rwlock.rs", "", TrueSharing("both change the count of readers")),
    case("mutex-go", "go/mutex.go", "", TrueSharing("only the holder touches the data")),
    case("one-counter-java", "java/Sequence.java", "", TrueSharing("both add to one counter")),
    case("last-match", "c/last_match.c", "", TrueSharing("both write the one field that misses")),
    // Not contended.
    case("read-only", "c/crc.c", "", Innocent("nothing shared is written")),
    case("barrier-phases", "c/phases.c", "", Innocent("a barrier separates a line's writers")),
    case("short-phases", "c/phases.c", "-DROWS=8192 -DSWEEPS=2",
        Innocent("a barrier separates a line's writers")),
    case("handoff", "c/handoff.c", "", Innocent("a frame changes hands once a millisecond")),
    case("reused-stacks", "c/thread_per_request.c", "", Innocent("a stack's last user has ended")),
    case("reused-heap", "c/thread_per_request.c", "-DON_HEAP",
        Innocent("a block's last user freed it")),
    case("one-cpu", "c/pool_stats.c", "-DONE_CPU", Innocent("the threads share one cache")),
    case("private-copies", "c/scoreboard.c", "-DPRIVATE",
        Innocent("equal addresses, different memory")),
    case("forked-pools", "c/forked_pools.c", "", Innocent("equal addresses, different memory")),
    case("work-pool", "c/work_pool.c", "", Innocent("a chunk has one user at a time")),
    case("occasional-reader", "c/progress.c", "", Innocent("the reader comes once a millisecond")),
    case("sort", "cpp/sort.cpp", "", Innocent("all data is private")),
    case("word-count", "rust/word_count.rs", "", Innocent("the shared text is only read")),
    case("garbage-go", "go/garbage.go", "", Innocent("each tree has one user")),
    case("garbage-java", "java/Indexer.java", "", Innocent("each index has one user")),
];

/// These were written after the model was settled, from public reports of other shapes of bug.
#[rustfmt::skip]
pub const UNSEEN: &[Workload] = &[
    case("deques", "c/deques.c", "", FalseSharing),
    case("random-pool", "c/random_pool.c", "", FalseSharing),
    case("scratch-slices", "c/scratch_slices.c", "", FalseSharing),
    case("hash-set", "c/hash_set.c", "", FalseSharing),
    case("striped-rwlocks", "c/striped_rwlocks.c", "", Mixed),
    case("misaligned-records", "c/misaligned_records.c", "", FalseSharing),
    case("virtual-index", "cpp/virtual_index.cpp", "", Mixed),
    case("triple-buffer", "rust/triple_buffer.rs", "", Mixed),
    case("lock-table", "rust/lock_table.rs", "", FalseSharing),
    case("globals-go", "go/globals.go", "", FalseSharing),
];
