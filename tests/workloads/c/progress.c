/* A copier counts its bytes. A busy second thread reads the job's size, beside the count, about
 * a thousand times a second. */
#include "harness.h"

struct ALIGNED transfer {
    uint64_t copied, size;
} transfer = {.size = 1 << 30};

static uint64_t copy(int id) {
    uint64_t blocks = 0;
    for (; running(); blocks++) ADD(transfer.copied, 4096);
    return blocks;
}

static uint64_t draw_progress(int id) {
    for (uint64_t frame = id; running();) frame = compute(frame + LOAD(transfer.size), 500000);
    return 0;
}

int main(int argc, char **argv) { return run(argv, copy, draw_progress); }
