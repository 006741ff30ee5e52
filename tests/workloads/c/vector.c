/* Two halves of a simulation's state, each a vector of BYTES bytes: one thread reads the wind
 * in every step, and the other keeps a running sum of forces, with ROUNDS of work between. */
#include "harness.h"

#ifndef ROUNDS
#define ROUNDS 20
#endif

typedef float lanes __attribute__((vector_size(BYTES)));

struct ALIGNED field {
    volatile lanes wind;
    APART volatile lanes force;
} field;

static uint64_t advect(int id) {
    uint64_t steps = 0, seed = id;
    for (; running(); steps++) {
        lanes drift = field.wind * 0.5f;
        seed = compute(seed + (int)(drift[0] + drift[BYTES / 4 - 1]), 4);
    }
    return steps;
}

static uint64_t accumulate(int id) {
    uint64_t steps = 0, seed = id;
    for (; running(); steps++) {
        seed = compute(seed, ROUNDS);
        field.force += (float)(seed & 3);
    }
    return steps;
}

int main(int argc, char **argv) { return run(argv, advect, accumulate); }
