/* A pool's shared count of jobs lies beside a limit that every job reads several times. With
 * -DAT_ONCE a job reads it only once, just before it counts itself. */
#include "harness.h"

struct ALIGNED pool {
    uint64_t started;
    APART uint64_t limit;
} pool = {.limit = 7};

static uint64_t run_jobs(int id) {
    uint64_t jobs = 0, state = id;
    for (; running(); jobs++) {
#ifdef AT_ONCE
        if (LOAD(pool.limit)) state += ADD(pool.started, 1);
        state = compute(state, 60);
#else
        state += ADD(pool.started, 1);
        for (int step = 0; step < 6; step++) state = compute(state + LOAD(pool.limit), 20);
#endif
    }
    return jobs;
}

int main(int argc, char **argv) { return run(argv, run_jobs, run_jobs); }
