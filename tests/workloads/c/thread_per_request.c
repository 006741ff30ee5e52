/* A thread for each request, a few milliseconds long. Later threads get the stacks of earlier
 * ones or, with -DON_HEAP, their heap blocks, and use other bytes of them. */
#include "harness.h"

static void *handle(void *request) {
#ifdef ON_HEAP
    uint64_t *tally = calloc(64, sizeof *tally);
#else
    uint64_t tally[64] = {0};
#endif
    uint64_t *mine = &tally[24 + (uintptr_t)request % 8];
    for (int i = 0; i < 300000; i++) ADD(*mine, compute(i, 2));
    void *answer = (void *)*mine;
#ifdef ON_HEAP
    free(tally);
#endif
    return answer;
}

static uint64_t accept_requests(int id) {
    uint64_t requests = 0;
    for (; running(); requests++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, handle, (void *)requests)) abort();
        pthread_join(thread, NULL);
    }
    return requests;
}

int main(int argc, char **argv) { return run(argv, accept_requests, accept_requests); }
