/* A parallel loop over particles, dealt out one by one, so that the threads sweep the same
 * lines together. The twin deals out halves. */
#include "harness.h"

enum { PARTICLES = 512 };

ALIGNED volatile double energy[PARTICLES];

static uint64_t relax(int id) {
#ifdef PADDED
    int first = id * PARTICLES / THREADS, end = first + PARTICLES / THREADS, step = 1;
#else
    int first = id, end = PARTICLES, step = THREADS;
#endif
    uint64_t sweeps = 0;
    for (; running(); sweeps++)
        for (int i = first; i < end; i += step) energy[i] = energy[i] * 0.5 + i;
    return sweeps;
}

int main(int argc, char **argv) { return run(argv, relax, relax); }
