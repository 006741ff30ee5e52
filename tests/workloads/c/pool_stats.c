/* A thread pool with an array of statistics, one element a worker. A job takes ROUNDS rounds.
 * With -DONE_CPU the whole pool is confined to one CPU. */
#include "harness.h"
#include <sched.h>

#ifndef ROUNDS
#define ROUNDS 6
#endif

ALIGNED struct worker_stats {
    APART uint64_t jobs;
} pool_stats[THREADS];

static uint64_t run_jobs(int id) {
    for (uint64_t state = id; running();) {
        state = compute(state, ROUNDS);
        ADD(pool_stats[id].jobs, 1);
    }
    return pool_stats[id].jobs;
}

int main(int argc, char **argv) {
#ifdef ONE_CPU
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    if (sched_setaffinity(0, sizeof cpus, &cpus)) abort();
#endif
    return run(argv, run_jobs, run_jobs);
}
