/* A program that loads the metrics library after it has run for a while. */
#include "harness.h"
#include <dlfcn.h>

static void (*meter_mark)(int client);

static uint64_t serve(int id) {
    uint64_t served = 0, state = id;
    for (; running(); served++) {
        state = compute(state, 4);
        meter_mark(id);
    }
    return served;
}

int main(int argc, char **argv) {
    usleep(seconds(argv) * 0.2e6);
    void *library = dlopen("libworkload.so", RTLD_NOW);
    if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
    meter_mark = dlsym(library, "meter_mark");
    return report(measure(seconds(argv) * 0.8, THREADS, serve, serve));
}
