/* Every thread takes its request numbers from one counter. */
#include "harness.h"

struct ALIGNED sequence {
    uint64_t next;
} request_ids;

static uint64_t take_tickets(int id) {
    uint64_t taken = 0;
    for (; running(); taken++) compute(ADD(request_ids.next, 1), 4);
    return taken;
}

int main(int argc, char **argv) { return run(argv, take_tickets, take_tickets); }
