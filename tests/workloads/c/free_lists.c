/* An allocator's lists of small and of large blocks have their heads side by side. Every thread
 * changes both, but it changes the first often and looks at the second all the time. */
#include "harness.h"

struct ALIGNED heap {
    uint64_t small;
    APART uint64_t large;
} heap;

static inline void advance(uint64_t *head) {
    uint64_t seen = LOAD(*head);
    while (!REPLACE(*head, seen, seen + 1)) {}
}

static uint64_t allocate(int id) {
    uint64_t blocks = 0;
    for (uint64_t size = id; running(); blocks++) {
        size = digest(size + (LOAD(heap.large) & 1), 8);
        if (blocks % 6 == 0) advance(&heap.small);
        if (blocks % 200 == 3) advance(&heap.large);
    }
    return blocks;
}

int main(int argc, char **argv) { return run(argv, allocate, allocate); }
