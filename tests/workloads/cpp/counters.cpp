// A cache's hit and miss counters, each raised by a thread of its own.
#include "../c/harness.h"

#include <atomic>

namespace cache {

struct ALIGNED Metrics {
    std::atomic<uint64_t> hits{0};
    APART std::atomic<uint64_t> misses{0};
};

Metrics metrics;

uint64_t serve_hits(int id) {
    for (uint64_t key = id; running();) {
        key = compute(key, 4);
        metrics.hits.fetch_add(1, std::memory_order_relaxed);
    }
    return metrics.hits;
}

uint64_t serve_misses(int id) {
    for (uint64_t key = id; running();) {
        key = compute(key, 4);
        metrics.misses.fetch_add(1, std::memory_order_relaxed);
    }
    return metrics.misses;
}

}  // namespace cache

int main(int argc, char **argv) { return run(argv, cache::serve_hits, cache::serve_misses); }
