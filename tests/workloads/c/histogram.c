/* A histogram with a column for each thread, indexed the wrong way round, so that all of its
 * LINES lines are shared. With -DHOT_TOTALS there is also one line that is hot by itself. */
#include "harness.h"

enum { BUCKETS = LINES * 64 / THREADS / sizeof(uint64_t) };

#ifdef PADDED
ALIGNED uint64_t histogram[THREADS][BUCKETS];
#define CELL(bucket, thread) histogram[thread][bucket]
#else
ALIGNED uint64_t histogram[BUCKETS][THREADS];
#define CELL(bucket, thread) histogram[bucket][thread]
#endif

ALIGNED struct total {
    APART uint64_t values;
} totals[THREADS];

static uint64_t record_values(int id) {
    uint64_t values = 0, value = id;
    for (; running(); values++) {
        value = compute(value, 2);
        ADD(CELL((value >> 32) % BUCKETS, id), 1);
#ifdef HOT_TOTALS
        ADD(totals[id].values, 1);
#endif
    }
    return values;
}

int main(int argc, char **argv) { return run(argv, record_values, record_values); }
