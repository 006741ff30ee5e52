/* A steady load for benchmarks: `meter THREADS STRIDE [MAPPINGS]`. Each thread serves small requests
 * and counts them STRIDE words from its neighbour. It holds MAPPINGS shared pages, and replaces one
 * for each request. For each line on standard input the program prints, since the last: requests a
 * second, and their 99.9th percentile in microseconds. */
#include "../workloads/c/harness.h"

#include <sys/mman.h>
#include <sys/resource.h>

enum { MAX_THREADS = 2048, BUCKETS = 4096, BUCKET_NS = 100, STEPS = 200 };

static uint64_t ALIGNED counters[MAX_THREADS * 16];
static uint32_t ALIGNED latencies[MAX_THREADS][BUCKETS];
static int threads, stride, mappings;
static pthread_barrier_t started;

static void replace(void **page) {
    if (*page) munmap(*page, 4096);
    *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static void *serve(void *argument) {
    intptr_t id = (intptr_t)argument;
    /* A crowd would keep the main thread from reading the meter on time. */
    if (threads > 16) setpriority(PRIO_PROCESS, 0, 19);
    void **pages = calloc(mappings, sizeof *pages);
    for (int i = 0; i < mappings; i++) replace(&pages[i]);
    pthread_barrier_wait(&started);
    uint64_t state = id, *counter = &counters[id * stride];
    for (double start = now(), end;; start = end) {
        for (int step = 0; step < STEPS; step++) {
            state = compute(state, 10);
            ADD(*counter, 1);
        }
        if (mappings) replace(&pages[state % mappings]);
        end = now();
        uint64_t bucket = (end - start) * 1e9 / BUCKET_NS;
        uint32_t *count = &latencies[id][bucket < BUCKETS ? bucket : BUCKETS - 1];
        STORE(*count, *count + 1);
    }
    return NULL;
}

int main(int argc, char **argv) {
    threads = atoi(argv[1]);
    stride = atoi(argv[2]);
    mappings = argc > 3 ? atoi(argv[3]) : 0;
    pthread_barrier_init(&started, NULL, threads);
    pthread_t thread;
    for (intptr_t id = 0; id < threads; id++) pthread_create(&thread, NULL, serve, (void *)id);
    static uint64_t before[BUCKETS];
    uint64_t steps_before = 0;
    for (double start = now(), end; getchar() == '\n'; start = end) {
        uint64_t steps = 0, fresh[BUCKETS], requests = 0, bucket = 0;
        for (int id = 0; id < threads; id++) steps += LOAD(counters[id * stride]);
        end = now();
        for (int i = 0; i < BUCKETS; i++) {
            uint64_t total = LOAD(latencies[0][i]) + LOAD(latencies[1][i]);
            requests += fresh[i] = total - before[i];
            before[i] = total;
        }
        for (uint64_t seen = fresh[0]; seen < requests * 0.999;) seen += fresh[++bucket];
        printf("%f %f\n", (steps - steps_before) / (end - start) / STEPS, (bucket + 1) * BUCKET_NS / 1e3);
        fflush(stdout);
        steps_before = steps;
    }
}
