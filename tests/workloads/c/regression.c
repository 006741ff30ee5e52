/* A linear regression with a record of sums for each thread, in one heap array. Unoptimised,
 * every access reloads its pointer: from a global, or with -DON_STACK from a stack slot. */
#include "harness.h"

struct sums {
    APART long x;
    long y, xx, xy;
};

static struct ALIGNED { struct sums *sums; } job;

static uint64_t fit(int id) {
#ifdef ON_STACK
    struct sums *mine = &job.sums[id];
#else
#define mine (&job.sums[id])
#endif
    uint64_t points = 0;
    for (; running(); points++) {
        long x = points & 127, y = points >> 3 & 63;
        mine->x += x;
        mine->y += y;
        mine->xx += x * x;
        mine->xy += x * y;
    }
    return points;
}

int main(int argc, char **argv) {
    job.sums = aligned_alloc(128, THREADS * 128);
    memset(job.sums, 0, THREADS * 128);
    return run(argv, fit, fit);
}
