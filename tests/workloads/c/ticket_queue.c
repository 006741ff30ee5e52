/* A queue whose two ends each draw tickets from a counter. Both counters share a line with the
 * queue's size and its array, which both ends read. The whole fix takes three lines. */
#include "harness.h"

enum { CELLS = 4096 };

struct ALIGNED queue {
    uint64_t *cells;
    uint64_t size;
    APART uint64_t written;
    APART uint64_t taken;
} queue;

__attribute__((noipa)) static uint64_t *cell(struct queue *queue, uint64_t ticket) {
    return &queue->cells[ticket & (queue->size - 1)];
}

static uint64_t use_end(uint64_t *tickets, uint64_t state) {
    uint64_t done = 0;
    for (; running(); done++) {
        uint64_t ticket = ADD(*tickets, 1);
        state = digest(state, 10);
        state = digest(state + *cell(&queue, ticket), 10);
    }
    return done;
}

static uint64_t produce(int id) { return use_end(&queue.written, id); }
static uint64_t consume(int id) { return use_end(&queue.taken, id); }

int main(int argc, char **argv) {
    queue = (struct queue){.cells = calloc(CELLS, sizeof(uint64_t)), .size = CELLS};
    return run(argv, produce, consume);
}
