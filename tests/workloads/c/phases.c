/* A solver in phases. The threads swap blocks at each barrier, and each has its own column in a
 * block, so every line has two writers but never both at once. */
#include "harness.h"

#ifndef ROWS
#define ROWS 32
#define SWEEPS 4000
#endif

ALIGNED uint64_t grid[THREADS][ROWS][THREADS];
static struct ALIGNED {
    pthread_barrier_t barrier;
    int go_on;
} team;

static uint64_t solve(int id) {
    for (uint64_t phase = 0;; phase++) {
        int block = (id + phase) % THREADS;
        for (int sweep = 0; sweep < SWEEPS; sweep++)
            for (int row = 0; row < ROWS; row++) ADD(grid[block][row][id], sweep);
        if (pthread_barrier_wait(&team.barrier)) team.go_on = running();
        pthread_barrier_wait(&team.barrier);
        if (!team.go_on) return phase;
    }
}

int main(int argc, char **argv) {
    pthread_barrier_init(&team.barrier, NULL, THREADS);
    return run(argv, solve, solve);
}
