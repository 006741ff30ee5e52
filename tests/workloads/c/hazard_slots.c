/* Each thread announces the object that it is using with an exchange, which is no lock, and the
 * others scan those announcements. Beside each lies a count that only its owner changes. */
#include "harness.h"

ALIGNED struct reader {
    ALIGNED uint64_t hazard;
    APART uint64_t reads;
} readers[THREADS];

__attribute__((noipa)) static int is_in_use(uint64_t object) {
    int users = 0;
    for (int id = 0; id < THREADS; id++) users += LOAD(readers[id].hazard) == object;
    return users;
}

__attribute__((noipa)) static uint64_t read_object(struct reader *self, uint64_t state) {
    return digest(state + ++self->reads, 10);
}

static uint64_t serve(int id) {
    struct reader *self = &readers[id];
    for (uint64_t state = id; running();) {
        SWAP(self->hazard, state);
        for (int step = 0; step < 24; step++) {
            state = read_object(self, state);
            state = read_object(self, state) + is_in_use(state);
        }
    }
    return self->reads;
}

int main(int argc, char **argv) { return run(argv, serve, serve); }
