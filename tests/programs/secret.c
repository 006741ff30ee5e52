/* Holds a secret wherever a profiler could take it for an address: in the register that a load
 * overwrites, and where a stack walk looks for a return address. */
#include "../workloads/c/harness.h"

ALIGNED struct vault {
    uint64_t key, copy, visits;
} vault = {SECRET, SECRET};

static uint64_t *find_key(void) { return &vault.key; }
static uint64_t *(*volatile locate)(void) = find_key;

static uint64_t read_key(int id) {
    uint64_t reads = 0;
    for (; running(); reads++) {
        uint64_t *key = locate();
        register struct vault *frame __asm__("rbp") = &vault;
        __asm__ volatile("mov (%0), %0" : "+a"(key) : "r"(frame));
    }
    return reads;
}

static uint64_t count_visits(int id) {
    while (running()) ADD(vault.visits, 1);
    return 0;
}

int main(int argc, char **argv) { return run(argv, read_key, count_visits); }
