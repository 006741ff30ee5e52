/* A logger's mutex lies beside its level, which another thread checks without the lock. */
#include "harness.h"

struct ALIGNED logger {
    pthread_mutex_t lock;
    uint64_t written;
    APART int level;
} logger = {.lock = PTHREAD_MUTEX_INITIALIZER, .level = 2};

static uint64_t handle_requests(int id) {
    uint64_t requests = 0, state = id;
    for (; running(); requests++) state = compute(state, LOAD(logger.level) > 3 ? 40 : 6);
    return requests;
}

static uint64_t write_log(int id) {
    uint64_t records = 0, state = id;
    for (; running(); records++) {
        state = compute(state, 20);
        pthread_mutex_lock(&logger.lock);
        logger.written += state & 63;
        pthread_mutex_unlock(&logger.lock);
    }
    return records;
}

int main(int argc, char **argv) { return run(argv, handle_requests, write_log); }
