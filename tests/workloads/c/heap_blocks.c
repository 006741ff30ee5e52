/* The main thread allocates a small session for each worker, and malloc puts them side by side.
 * */
#include "harness.h"

struct session {
    APART uint64_t references;
};

static ALIGNED struct session *sessions[16];

static uint64_t serve(int id) {
    struct session *session = sessions[id];
    uint64_t served = 0, state = id;
    for (; running(); served++) {
        ADD(session->references, 1);
        state = compute(state, 8);
        ADD(session->references, -1);
    }
    return served;
}

static struct session *new_session(void) {
    struct session *session = aligned_alloc(_Alignof(struct session), sizeof *session);
    session->references = 1;
    return session;
}

int main(int argc, char **argv) {
    sessions[1] = new_session();
    /* Every other pair of blocks straddles two lines: take one that does not. */
    for (int tries = 0; tries < 16; tries++) {
        sessions[0] = sessions[1];
        sessions[1] = new_session();
        if ((uintptr_t)sessions[0] / 64 == (uintptr_t)sessions[1] / 64) break;
    }
    return run(argv, serve, serve);
}
