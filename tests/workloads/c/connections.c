/* A table of connections, far larger than the first-level cache. One thread counts what each
 * receives, and the other what it sends. With -DSAME_FIELD both count into one total instead. */
#include "harness.h"

enum { CONNECTIONS = 4096 };

struct connection {
    APART uint64_t received;
    char peer[32];
    APART uint64_t sent;
} __attribute__((aligned(64)));

static struct connection *table;

static uint64_t serve(int id) {
    uint64_t packets = 0, hash = id;
    for (; running(); packets++) {
        hash = compute(hash, 2);
        struct connection *connection = &table[(hash >> 32) % CONNECTIONS];
#ifdef SAME_FIELD
        ADD(connection->received, hash & 1023);
#else
        if (id) ADD(connection->sent, hash & 1023);
        else ADD(connection->received, hash & 1023);
#endif
    }
    return packets;
}

int main(int argc, char **argv) {
    table = aligned_alloc(128, CONNECTIONS * sizeof *table);
    memset(table, 0, CONNECTIONS * sizeof *table);
    return run(argv, serve, serve);
}
