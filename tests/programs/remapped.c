/* Two threads count side by side in one line. With TWO_VIEWS, the line is shared memory that is mapped
 * three times, and each thread has a view other than the first. Otherwise mremap has moved it, which
 * no record reports. */
#include "../workloads/c/harness.h"
#include <sys/mman.h>

static uint64_t *views[3];

static uint64_t count(int id) {
    uint64_t *counter = &views[id + 1][id];
    while (running()) ADD(*counter, 1);
    return *counter;
}

int main(int argc, char **argv) {
    int both = PROT_READ | PROT_WRITE;
#ifdef TWO_VIEWS
    int file = memfd_create("counters", 0);
    if (ftruncate(file, 4096)) return 1;
    for (int i = 2; i >= 0; i--) views[i] = mmap(NULL, 4096, both, MAP_SHARED, file, 0);
#else
    void *page = mmap(NULL, 4096, both, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    views[1] = views[2] = mremap(page, 4096, 4096, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)(1ul << 44));
#endif
    return run(argv, count, count);
}
