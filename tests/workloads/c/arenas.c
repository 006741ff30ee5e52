/* A bump allocator with an arena for each thread. The arenas' headers are in one array, and are
 * updated with plain loads and stores. */
#include "harness.h"

enum { ARENA_BYTES = 16384 };

ALIGNED struct arena {
    APART char *next;
    char *start, *end;
    uint64_t resets;
} arenas[THREADS];

__attribute__((noipa)) static void *arena_alloc(struct arena *arena, size_t bytes) {
    if (arena->next + bytes > arena->end) {
        arena->next = arena->start;
        arena->resets++;
    }
    void *block = arena->next;
    arena->next += bytes;
    return block;
}

static uint64_t build_trees(int id) {
    struct arena *arena = &arenas[id];
    arena->next = arena->start = aligned_alloc(128, ARENA_BYTES);
    arena->end = arena->start + ARENA_BYTES;
    uint64_t nodes = 0, key = id;
    for (; running(); nodes++) {
        key = compute(key, 1);
        *(uint64_t *)arena_alloc(arena, 16 + (key >> 60 & 8)) = key;
    }
    return nodes;
}

int main(int argc, char **argv) { return run(argv, build_trees, build_trees); }
