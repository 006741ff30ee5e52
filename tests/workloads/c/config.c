/* Lookups read a cache's settings, while a janitor stamps the same struct with plain stores
 * that never stall it. Only the lookups are useful work. GAP bytes lie between the two fields.
 * With -DTIGHT each load waits for the last, so it takes time even while the line stays put. */
#include "harness.h"

#ifndef GAP
#define GAP 0
#endif

struct ALIGNED Config {
    uint64_t mask;
    char name[GAP];
    APART uint64_t last_used;
} config = {.mask = 1023};

static uint64_t lookup(int id) {
    uint64_t lookups = 0, key = id;
#ifdef TIGHT
    for (uint64_t index = 0; running(); lookups++, index = key >> 10)
        __asm__ volatile("mov (%1,%2,8), %0" : "=&r"(key) : "r"(&config.mask), "r"(index));
#else
    for (; running(); lookups++) key = compute(key + (key & LOAD(config.mask)), 4);
#endif
    return lookups;
}

static uint64_t touch(int id) {
    for (uint64_t clock = id; running();) {
        clock = compute(clock, 60);
        STORE(config.last_used, clock);
    }
    return 0;
}

int main(int argc, char **argv) { return run(argv, lookup, touch); }
