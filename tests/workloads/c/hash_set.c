/* A hash set counts its items beside its mask and the address of its buckets. One thread adds and
 * removes keys, and another looks up keys in other buckets. After khizmax/libcds#76. */
#include "harness.h"

enum { BUCKETS = 2048 };

ALIGNED uint32_t buckets[BUCKETS];
struct ALIGNED set {
    uint32_t *buckets;
    uint32_t mask;
    APART int64_t items;
} sessions = {buckets, BUCKETS - 1};

__attribute__((noipa)) static int contains(struct set *set, uint32_t key) {
    return LOAD(set->buckets[key & set->mask]) == key;
}

__attribute__((noipa)) static void add_or_remove(struct set *set, uint32_t key) {
    uint32_t *bucket = &set->buckets[key & set->mask], found = LOAD(*bucket);
    if (REPLACE(*bucket, found, found ? 0 : key)) ADD(set->items, found ? -1 : 1);
}

static uint64_t update(int id) {
    uint64_t updates = 0;
    for (uint64_t state = id; running(); updates++) {
        state = digest(state, 35);
        add_or_remove(&sessions, state >> 32 | BUCKETS / 2);
    }
    return updates;
}

static uint64_t look_up(int id) {
    uint64_t lookups = 0;
    for (uint64_t state = id; running(); lookups++)
        state = digest(state + contains(&sessions, state >> 32 & ~(BUCKETS / 2)), 20);
    return lookups;
}

int main(int argc, char **argv) { return run(argv, update, look_up); }
