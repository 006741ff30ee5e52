/* Readers take whichever read-write lock their key hashes to. A lock has 56 bytes, so most reach
 * into the line of the next one. After facebook/rocksdb#3426. */
#include "harness.h"

enum { STRIPES = 8 };

ALIGNED struct stripe { APART pthread_rwlock_t lock; } stripes[STRIPES];

static uint64_t read_rows(int id) {
    uint64_t rows = 0;
    for (uint64_t key = id; running(); rows++) {
        pthread_rwlock_t *lock = &stripes[(key >> 40) % STRIPES].lock;
        pthread_rwlock_rdlock(lock);
        key = digest(key, 20);
        pthread_rwlock_unlock(lock);
        key = digest(key, 15);
    }
    return rows;
}

int main(int argc, char **argv) {
    for (int i = 0; i < STRIPES; i++) pthread_rwlock_init(&stripes[i].lock, NULL);
    return run(argv, read_rows, read_rows);
}
