// Each thread fills and sorts vectors of its own.
#include "../c/harness.h"

#include <algorithm>
#include <vector>

static uint64_t sort_batches(int id) {
    uint64_t batches = 0, seed = id;
    for (; running(); batches++) {
        std::vector<uint64_t> batch(20000);
        std::generate(batch.begin(), batch.end(), [&] { return seed = compute(seed, 1); });
        std::sort(batch.begin(), batch.end());
        seed += batch[batch.size() / 2];
    }
    return batches;
}

int main(int argc, char **argv) { return run(argv, sort_batches, sort_batches); }
