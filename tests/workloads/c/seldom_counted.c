/* Every thread scores keys by two shared settings, and now and then adds its progress to a count
 * beside them. Loads outnumber writes so far that they use up a watchpoint's hits. */
#include "harness.h"

enum { BATCH = 32 };

struct ALIGNED scorer {
    uint64_t salt;
    uint64_t ceiling;
    APART uint64_t scored;
} scorer = {.salt = 7, .ceiling = UINT64_MAX};

static uint64_t score_keys(int id) {
    uint64_t batches = 0, best = id;
    for (; running(); batches++) {
        for (int key = 0; key < BATCH; key++) {
            uint64_t score = compute(key ^ LOAD(scorer.salt), 3), ceiling = LOAD(scorer.ceiling);
            best ^= score < ceiling ? score : ceiling;
        }
        ADD(scorer.scored, BATCH);
    }
    return batches + (best == 1);
}

int main(int argc, char **argv) { return run(argv, score_keys, score_keys); }
