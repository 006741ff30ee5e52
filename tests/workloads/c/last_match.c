/* A router remembers its last match beside its table's address, and every lookup replaces it. The
 * address is read only after the match has missed, so parting the two gains nothing. */
#include "harness.h"

static const uint64_t prefixes[] ALIGNED = {10, 20, 30, 0};

struct ALIGNED router {
    uint64_t last_match;
    const uint64_t *table;
} router = {.table = prefixes};

__attribute__((noipa)) static int has_route(struct router *router, uint64_t prefix) {
    if (LOAD(router->last_match) == prefix) return 1;
    const uint64_t *entry = router->table;
    while (*entry && *entry != prefix) entry++;
    STORE(router->last_match, *entry);
    return *entry != 0;
}

static uint64_t forward(int id) {
    uint64_t packets = 0;
    for (uint64_t state = id; running(); packets++)
        state = digest(state + has_route(&router, packets & 1 ? 10 : 30), 10);
    return packets;
}

int main(int argc, char **argv) { return run(argv, forward, forward); }
