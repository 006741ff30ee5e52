/* One thread walks a ring of connections, with loads that overwrite their own base register.
 * Another counts traffic in the same nodes. Only the walk is useful work. */
#include "harness.h"

enum { CONNECTIONS = 4 };

struct ALIGNED connection {
    struct connection *next;
    APART uint64_t bytes;
};

static struct ALIGNED { struct connection *nodes; } table;

static uint64_t walk(int id) {
    struct connection *node = table.nodes;
    uint64_t walks = 0;
    for (; running(); walks++)
        for (int hop = 0; hop < 64; hop++) node = LOAD(node->next);
    return walks;
}

static uint64_t account(int id) {
    struct connection *nodes = table.nodes;
    for (uint64_t packet = id; running();) {
        packet = compute(packet, 40);
        STORE(nodes[(packet >> 32) % CONNECTIONS].bytes, packet);
    }
    return 0;
}

int main(int argc, char **argv) {
    table.nodes = aligned_alloc(128, CONNECTIONS * sizeof *table.nodes);
    for (int i = 0; i < CONNECTIONS; i++) table.nodes[i].next = &table.nodes[(i + 1) % CONNECTIONS];
    return run(argv, walk, account);
}
