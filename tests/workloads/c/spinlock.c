/* A free list under a spinlock, in one line. Only the holder touches the list. */
#include "harness.h"

struct ALIGNED free_list {
    int locked;
    uint64_t head, length, high_water;
} free_list;

static uint64_t recycle(int id) {
    uint64_t blocks = 0, block = id;
    for (; running(); blocks++) {
        block = compute(block, 20);
        while (__atomic_exchange_n(&free_list.locked, 1, __ATOMIC_ACQUIRE))
            while (LOAD(free_list.locked)) __builtin_ia32_pause();
        free_list.head ^= block;
        if (++free_list.length > free_list.high_water) free_list.high_water = free_list.length;
        STORE(free_list.locked, 0);
    }
    return blocks;
}

int main(int argc, char **argv) { return run(argv, recycle, recycle); }
