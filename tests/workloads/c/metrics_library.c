/* A metrics library, built as a shared object, with a counter for each client thread. */
#include "harness.h"

static ALIGNED struct meter {
    APART uint64_t events;
} meters[THREADS];

void meter_mark(int client) { ADD(meters[client].events, 1); }
