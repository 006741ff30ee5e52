/* An allocator's thread-local heap. Its owner counts allocations through the segment register,
 * and another thread counts the blocks that it gives back. */
#include "harness.h"

struct ALIGNED thread_heap {
    uint64_t allocations;
    APART uint64_t remote_frees;
};

static __thread struct thread_heap heap;
static struct ALIGNED {
    struct thread_heap *heap;
    pthread_barrier_t gate;
} owner;

static uint64_t allocate(int id) {
    owner.heap = &heap;
    pthread_barrier_wait(&owner.gate);
    uint64_t blocks = 0, state = id;
    for (; running(); blocks++) {
        state = compute(state, 4);
        ADD(heap.allocations, 1);
    }
    /* The heap ends with this thread. */
    pthread_barrier_wait(&owner.gate);
    return blocks;
}

static uint64_t free_remotely(int id) {
    pthread_barrier_wait(&owner.gate);
    struct thread_heap *theirs = owner.heap;
    uint64_t blocks = 0, state = id;
    for (; running(); blocks++) {
        state = compute(state, 4);
        ADD(theirs->remote_frees, 1);
    }
    pthread_barrier_wait(&owner.gate);
    return blocks;
}

int main(int argc, char **argv) {
    pthread_barrier_init(&owner.gate, NULL, 2);
    return run(argv, allocate, free_remotely);
}
