/* A program linked with the metrics library. */
#include "harness.h"

void meter_mark(int client);

static uint64_t serve(int id) {
    uint64_t served = 0, state = id;
    for (; running(); served++) {
        state = compute(state, 4);
        meter_mark(id);
    }
    return served;
}

int main(int argc, char **argv) { return run(argv, serve, serve); }
