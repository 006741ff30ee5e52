/* Two counters that have nothing to do with each other, but for where the linker puts them. */
#include "harness.h"

ALIGNED uint64_t accepted;
APART uint64_t expired;

static uint64_t accept_clients(int id) {
    for (uint64_t state = id; running(); state = compute(state, 4)) ADD(accepted, 1);
    return accepted;
}

static uint64_t expire_sessions(int id) {
    for (uint64_t state = id; running(); state = compute(state, 4)) ADD(expired, 1);
    return expired;
}

int main(int argc, char **argv) { return run(argv, accept_clients, expire_sessions); }
