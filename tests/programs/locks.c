/* Two mutexes in one line, each with a thread of its own. They are on the heap and reached through
 * libc, so only the callers tell this program's bug from that of its build with -DOTHER. */
#include "../workloads/c/harness.h"

#ifdef OTHER
#define WORKER take_connection
#else
#define WORKER append_to_log
#endif

static pthread_mutex_t *locks ALIGNED;

static uint64_t WORKER(int id) {
    uint64_t done = 0;
    for (pthread_mutex_t *lock = &locks[id]; running(); done++) {
        pthread_mutex_lock(lock);
        pthread_mutex_unlock(lock);
    }
    return done;
}

int main(int argc, char **argv) {
    locks = memset(aligned_alloc(128, 128), 0, 128);
    return run(argv, WORKER, WORKER);
}
