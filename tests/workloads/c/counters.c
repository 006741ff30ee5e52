/* A network card's statistics: one thread counts what it receives, another what it sends. */
#include "harness.h"

struct ALIGNED nic_stats {
    uint64_t received;
    APART uint64_t sent;
} stats;

static uint64_t receive_packets(int id) {
    uint64_t packets = 0, checksum = id;
    for (; running(); packets++) {
        checksum = compute(checksum, 4);
        ADD(stats.received, 1);
    }
    return packets;
}

static uint64_t send_packets(int id) {
    uint64_t packets = 0, checksum = id;
    for (; running(); packets++) {
        checksum = compute(checksum, 4);
        ADD(stats.sent, 1);
    }
    return packets;
}

int main(int argc, char **argv) { return run(argv, receive_packets, send_packets); }
