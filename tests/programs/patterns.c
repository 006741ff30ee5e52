/* One pattern of sharing, chosen by a macro. -DFIXED applies the advice that it should get. */
#include "../workloads/c/harness.h"

#ifdef FIXED
#define OWN_LINE _Alignas(64)
#else
#define OWN_LINE
#endif

#if defined WRITERS
struct ALIGNED Pool { long head; OWN_LINE long tail; OWN_LINE long rest; } pool;
#define FIRST ADD(pool.head, 1)
#define SECOND ADD(pool.tail, 1)

#elif defined READ_MOSTLY
struct ALIGNED Config { long limit; OWN_LINE long last_used; OWN_LINE long rest; } config;
#define FIRST state += LOAD(config.limit)
#define SECOND ADD(config.last_used, 1)

#elif defined ARRAY
struct Stat { OWN_LINE long hits; } stats[2] ALIGNED;
#define FIRST ADD(stats[id].hits, 1)
#define SECOND FIRST

#elif defined VARIABLES
/* Built with -fno-toplevel-reorder. */
struct Hits { OWN_LINE long count; } hits ALIGNED;
struct Misses { OWN_LINE long count; } misses;
#define FIRST ADD(hits.count, 1)
#define SECOND ADD(misses.count, 1)

#elif defined ALLOCATIONS
struct Job { OWN_LINE long done; long id, started; } *jobs[2] ALIGNED;
#define FIRST ADD(jobs[id]->done, 1)
#define SECOND FIRST
__attribute__((constructor)) static void allocate(void) {
#ifdef FIXED
    for (int id = 0; id < 2; id++) jobs[id] = aligned_alloc(64, sizeof(struct Job));
#else
    do {
        jobs[0] = jobs[1];
        jobs[1] = malloc(sizeof(struct Job));
    } while ((uintptr_t)jobs[0] / 64 != (uintptr_t)jobs[1] / 64);
#endif
}

#elif defined ONE_COUNTER
long total ALIGNED;
#ifdef FIXED
#define FIRST if (done % 65536 == 0) ADD(total, 65536)
#else
#define FIRST ADD(total, 1)
#endif
#define SECOND FIRST
#endif

#define WORKER(name, step) \
    static uint64_t name(int id) { \
        uint64_t done = 0; \
        for (uint64_t state = id; running(); done++) { \
            state = compute(state, 4); \
            step; \
        } \
        return done; \
    }

WORKER(first, FIRST)
WORKER(second, SECOND)

int main(int argc, char **argv) { return run(argv, first, second); }
