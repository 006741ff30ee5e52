/* Its switch jumps into the middle of blocks, past accesses to `word`. None of those is ever made. */
#include "../workloads/c/harness.h"

ALIGNED long untouched;

static __attribute__((noipa)) long step(long tag, uint64_t word, long sum) {
    switch (tag) {
    case 0: sum += *(long *)word; /* Falls through. */
    case 1: return sum * word;
    case 2: sum ^= *(long *)word; /* Falls through. */
    case 3: return sum * word >> 3;
    case 4: sum -= *(long *)word; /* Falls through. */
    case 5: return sum * word + 5;
    case 6: return sum * 7 + 1;
    }
    return sum;
}

static uint64_t work(int id) {
    uint64_t state = id, sum = 1;
    while (running()) {
        state = compute(state, 1);
        sum = step(1 + 2 * ((state >> 40) % 3), (uint64_t)&untouched, sum);
    }
    return sum;
}

int main(int argc, char **argv) {
    fprintf(stderr, "%p\n", (void *)&untouched);
    return run(argv, work, work);
}
