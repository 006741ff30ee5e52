/* Each thread borrows its own generator from a pool, draws a few numbers and gives it back. The
 * pool keeps its locks in one array and its states in another. After kokkos/kokkos#4218. */
#include "harness.h"

ALIGNED struct { APART int taken; } locks[THREADS];
ALIGNED struct { APART uint64_t bits; } states[THREADS] = {{0x9e3779b9}, {0x7f4a7c15}};

static uint64_t borrow(int id) {
    while (SWAP(locks[id].taken, 1)) continue;
    return states[id].bits;
}

static void give_back(int id, uint64_t bits) {
    states[id].bits = bits;
    STORE(locks[id].taken, 0);
}

static uint64_t simulate(int id) {
    uint64_t paths = 0, position = id;
    for (; running(); paths++) {
        uint64_t bits = borrow(id);
        for (int draw = 0; draw < 4; draw++) position += bits = compute(bits, 2);
        give_back(id, bits);
        position = digest(position, 30);
    }
    return paths;
}

int main(int argc, char **argv) { return run(argv, simulate, simulate); }
