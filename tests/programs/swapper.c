/* Runs the libraries named in its arguments one after the other, each loaded where the last was.
 * With -DNAME=f -DAT=n it is such a library instead: f falsely shares bytes n to n+15 of a line. */
#include "../workloads/c/harness.h"
#include <dlfcn.h>

#ifdef NAME
__attribute__((noinline)) void NAME(char *line, int id) { ADD(((uint64_t *)(line + AT))[id], 1); }
void (*entry)(char *, int) = NAME;
#else
static char ALIGNED line[64];
static void (**entry)(char *, int);

static uint64_t call(int id) {
    while (running()) (*entry)(line, id);
    return 0;
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        entry = dlsym(library, "entry");
        printf("%p\n", (void *)*entry);
        harness.stopped = 0;
        measure(3, 2, call, call);
        dlclose(library);
    }
}
#endif
