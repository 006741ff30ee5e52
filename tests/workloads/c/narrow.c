/* Workers mark themselves busy in slots of BITS bits, which all fit in one word. */
#include "harness.h"

#define JOIN(a, b, c) a##b##c
#define UNSIGNED(bits) JOIN(uint, bits, _t)

ALIGNED struct worker_state {
    APART UNSIGNED(BITS) depth;
} states[THREADS];

static uint64_t run_jobs(int id) {
    uint64_t jobs = 0, state = id;
    for (; running(); jobs++) {
        ADD(states[id].depth, 1);
        state = compute(state, 6);
        ADD(states[id].depth, -1);
    }
    return jobs;
}

int main(int argc, char **argv) { return run(argv, run_jobs, run_jobs); }
