/* With VARIABLE, a library in whose zeroed data two threads count: on one word if STRIDE is 0, and on a
 * word each if it is 1. Without, a program that runs each library of its arguments until it reads a
 * line, and unloads it. */
#include "../workloads/c/harness.h"
#include <dlfcn.h>

#ifdef VARIABLE
static ALIGNED uint64_t VARIABLE[2];

void count(int id, int *stopped) {
    while (!LOAD(*stopped)) ADD(VARIABLE[STRIDE * id], 1);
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
