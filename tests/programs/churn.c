/* Keeps changing its threads, processes and addresses for argv[1] seconds, while two of its
 * threads at a time falsely share one line. */
#include "../workloads/c/harness.h"
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { PAGES = 64 };

struct ALIGNED {
    uint64_t slots[2];
} tally;

/* Threads this short would otherwise often share a CPU. */
static void pin(int nth) {
    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof allowed, &allowed);
    CPU_ZERO(&one);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && nth-- == 0) CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
}

static void *serve(void *slot) {
    pin((uint64_t *)slot - tally.slots);
    static uintptr_t next = 1ul << 40;
    void *fresh = (void *)(__atomic_fetch_add(&next, PAGES << 13, __ATOMIC_RELAXED) % (1ul << 46));
    uint64_t *block = mmap(fresh, PAGES << 12, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (uint64_t i = 0, state = 1; i < 100000; i++) {
        state = compute(state, 2);
        ADD(block[state % (PAGES << 9)], 1);
        ADD(*(uint64_t *)slot, 1);
    }
    munmap(block, PAGES << 12);
    return NULL;
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "child")) return compute(argc, 50000) == 0;
    uint64_t rounds = 0;
    double start = now();
    for (; now() - start < seconds(argv); rounds++) {
        pthread_t threads[2];
        for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, serve, &tally.slots[i]);
        for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
        for (int i = 0; i < 2; i++)
            if (!fork()) _exit(execl(argv[0], argv[0], "child", NULL));
        while (wait(NULL) > 0) {}
    }
    return report(rounds / (now() - start));
}
