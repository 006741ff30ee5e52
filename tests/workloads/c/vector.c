/* Two halves of a simulation's state, each a vector of BYTES bytes: one thread reads the wind
 * in every step, and the other keeps a running sum of forces. */
#include "harness.h"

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
        seed = compute(seed, 20);
        field.force += (float)(seed & 3);
    }
    return steps;
}

int main(int argc, char **argv) { return run(argv, advect, accumulate); }
