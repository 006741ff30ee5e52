/* Contention that only names can sort into findings. Each case is chosen by a macro. */
#include "../workloads/c/harness.h"

#define NOINLINE static __attribute__((noipa))

#if defined(TWO_OBJECTS)
/* One instruction reaches two variables, which are two findings. */
ALIGNED uint64_t hits[THREADS], misses[THREADS] ALIGNED;
NOINLINE void count(uint64_t *counter) { ADD(*counter, 1); }
static void step(int id, uint64_t random) { count(&hits[id]), count(&misses[id]); }

#elif defined(ONE_OBJECT)
/* Two instructions reach two lines of one variable, which are one finding. */
struct ALIGNED { uint64_t sent[THREADS], received[THREADS] ALIGNED; } port;
NOINLINE void send_one(int id) { ADD(port.sent[id], 1); }
NOINLINE void receive_one(int id) { ADD(port.received[id], 2); }
static void step(int id, uint64_t random) { send_one(id), receive_one(id); }

#elif defined(TWO_CALLERS)
/* Only its name shows that `bucket_lock` is a lock's function. Its callers lock the many cold lines
 * of two arrays, which are two findings. */
enum { BUCKETS = 64 };
struct ALIGNED bucket { uint64_t tickets[THREADS]; } names[BUCKETS], numbers[BUCKETS];
NOINLINE uint64_t bucket_lock(uint64_t *ticket, uint64_t random) {
    for (int round = 0; round < 2; round++) random = digest(random + ADD(*ticket, 1), 1);
    return random + ADD(ticket[random == 1], 1) + ADD(ticket[random == 2], 1);
}
NOINLINE uint64_t find_name(int id, uint64_t random) { return bucket_lock(&names[random >> 58].tickets[id], random) + 1; }
NOINLINE uint64_t find_number(int id, uint64_t random) { return bucket_lock(&numbers[random >> 58].tickets[id], random) + 2; }
static void step(int id, uint64_t random) { find_name(id, random), find_number(id, random); }
#endif

static uint64_t work(int id) {
    uint64_t done = 0;
    for (uint64_t random = id; running(); done++) step(id, random = digest(random, 1));
    return done;
}

int main(int argc, char **argv) { return run(argv, work, work); }
