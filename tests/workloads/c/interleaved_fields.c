/* A port's counters are listed by kind, so the receiver's and the sender's alternate. */
#include "harness.h"

struct ALIGNED port {
#ifdef PADDED
    uint64_t packets_in, bytes_in;
    ALIGNED uint64_t packets_out;
    uint64_t bytes_out;
#else
    uint64_t packets_in;
    uint64_t packets_out;
    uint64_t bytes_in;
    uint64_t bytes_out;
#endif
} port;

static uint64_t receive(int id) {
    for (uint64_t packet = id; running(); ADD(port.packets_in, 1))
        ADD(port.bytes_in, (packet = compute(packet, 8)) & 1023);
    return port.packets_in;
}

static uint64_t transmit(int id) {
    for (uint64_t packet = id; running(); ADD(port.packets_out, 1))
        ADD(port.bytes_out, (packet = compute(packet, 8)) & 1023);
    return port.packets_out;
}

int main(int argc, char **argv) { return run(argv, receive, transmit); }
