/* With VARIABLE, a library in whose zeroed data two threads count: on one word if STRIDE is 0, and on a
 * word each if it is 1. Without, a program that runs each library of its arguments until it reads a
 * line, and unloads it. With ANONYMOUS, the program unloads its library at once, and counts in
 * anonymous memory where that library's initialised data was. */
#include "../workloads/c/harness.h"
#include <dlfcn.h>

#ifdef VARIABLE
static ALIGNED uint64_t VARIABLE[2];
ALIGNED uint64_t initialised[2] = {1};

void count(int id, int *stopped) {
    while (!LOAD(*stopped)) ADD(VARIABLE[STRIDE * id], 1);
}
#elif defined(ANONYMOUS)
#include <sys/mman.h>
static uint64_t *counters;

static uint64_t count(int id) {
    while (running()) ADD(counters[id], 1);
    return counters[id];
}

int main(int argc, char **argv) {
    void *library = dlopen(argv[2], RTLD_NOW);
    counters = dlsym(library, "initialised");
    dlclose(library);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    void *page = mmap((void *)((uintptr_t)counters & -4096), 4096, PROT_READ | PROT_WRITE, flags, -1, 0);
    return page == MAP_FAILED || run(argv, count, count);
}
#else
static void (*count)(int, int *);

static void *start(void *id) {
    count((intptr_t)id, &harness.stopped);
    return NULL;
}

int main(int argc, char **argv) {
    while (*++argv) {
        void *library = dlopen(*argv, RTLD_NOW);
        count = dlsym(library, "count");
        fprintf(stderr, "%p\n", (void *)count);
        pthread_t threads[2];
        harness.stopped = 0;
        for (intptr_t id = 0; id < 2; id++) pthread_create(&threads[id], NULL, start, (void *)id);
        getchar();
        STORE(harness.stopped, 1);
        for (int id = 0; id < 2; id++) pthread_join(threads[id], NULL);
        dlclose(library);
    }
}
#endif
