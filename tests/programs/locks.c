/* Two mutexes in one line, each with a thread of its own. They are on the heap and in no
 * variable, so only the callers tell this program's bug from that of its build with -DOTHER. */
#include "../workloads/c/harness.h"

#ifdef OTHER
#define WORKER take_connection
#else
#define WORKER append_to_log
#endif

static void *locks ALIGNED;

static __attribute__((noipa)) void *lock_of(int id) { return (pthread_mutex_t *)locks + id; }

static uint64_t WORKER(int id) {
    uint64_t done = 0;
    for (; running(); done++) {
        pthread_mutex_lock(lock_of(id));
        pthread_mutex_unlock(lock_of(id));
    }
    return done;
}

int main(int argc, char **argv) {
    locks = memset(aligned_alloc(128, 128), 0, 128);
    return run(argv, WORKER, WORKER);
}
