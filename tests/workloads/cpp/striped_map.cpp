// A hash map with striped spinlocks. Keys are partitioned, so no two threads ever want one stripe,
// but the one-byte locks are all in one line.
#include "../c/harness.h"

#include <array>
#include <atomic>
#include <mutex>
#include <unordered_map>

class APART SpinLock {
    std::atomic_flag held_ = ATOMIC_FLAG_INIT;

  public:
    void lock() {
        while (held_.test_and_set(std::memory_order_acquire)) __builtin_ia32_pause();
    }
    void unlock() { held_.clear(std::memory_order_release); }
};

class StripedMap {
    static constexpr size_t kStripes = 16;
    struct ALIGNED Stripe {
        std::unordered_map<uint64_t, uint64_t> counts;
    };
    ALIGNED std::array<SpinLock, kStripes> locks_;
    std::array<Stripe, kStripes> stripes_;

  public:
    void increment(uint64_t key) {
        std::lock_guard guard(locks_[key % kStripes]);
        stripes_[key % kStripes].counts[key]++;
    }
};

StripedMap word_counts;

static uint64_t count_words(int id) {
    uint64_t words = 0, hash = id;
    for (; running(); words++) {
        hash = compute(hash, 2);
        word_counts.increment((hash >> 56) * THREADS + id);
    }
    return words;
}

int main(int argc, char **argv) { return run(argv, count_words, count_words); }
