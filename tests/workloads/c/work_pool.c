/* Workers take chunks of an array from one counter, and add to every word of them. A chunk often
 * goes to another worker the next time round, but a prefetcher hides that. */
#include "harness.h"

enum { CHUNKS = 50, WORDS = 3000 };

ALIGNED uint64_t chunks[CHUNKS][WORDS];
static struct ALIGNED { uint64_t next; } pool;

static uint64_t work(int id) {
    uint64_t tasks = 0;
    for (; running(); tasks++) {
        uint64_t *chunk = chunks[ADD(pool.next, 1) % CHUNKS];
        for (int word = 0; word < WORDS; word++) ADD(chunk[word], 1);
    }
    return tasks;
}

int main(int argc, char **argv) { return run(argv, work, work); }
