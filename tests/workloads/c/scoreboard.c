/* A pre-forking server's scoreboard, which each process maps at an address of its own. With
 * -DPRIVATE each has a private copy, at equal addresses. */
#include "harness.h"
#include <sys/mman.h>
#include <sys/wait.h>

struct slot {
    APART uint64_t requests;
};

static struct ALIGNED { struct slot *mine; } process;

static uint64_t serve(int id) {
    struct slot *slot = process.mine;
    uint64_t served = 0, state = id;
    for (; running(); served++) {
        state = compute(state, 4);
        ADD(slot->requests, 1);
    }
    return served;
}

int main(int argc, char **argv) {
    int file = memfd_create("scoreboard", 0), rates[2];
    if (ftruncate(file, 4096) || pipe(rates)) abort();
    char *room = mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int child = fork() == 0;
#ifdef PRIVATE
    int sharing = MAP_PRIVATE;
#else
    int sharing = MAP_SHARED;
    room += child * 65536;
#endif
    struct slot *board = mmap(room, 4096, PROT_READ | PROT_WRITE, sharing | MAP_FIXED, file, 0);
    process.mine = &board[child];
    double rate = measure(seconds(argv), 1, serve, serve), theirs;
    if (child) return write(rates[1], &rate, sizeof rate) < 0;
    if (read(rates[0], &theirs, sizeof theirs) < 0) abort();
    wait(NULL);
    return report(rate + theirs);
}
