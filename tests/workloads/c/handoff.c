/* Double buffering: a decoder fills one frame while an encoder works on the other, and they
 * swap about once a millisecond. Each keeps its own tally in the frame's header. */
#include "harness.h"
#include <semaphore.h>

enum { FRAMES = 2, PIXELS = 6, PASSES = 60000 };

ALIGNED struct frame {
    ALIGNED uint64_t decoded;
    uint64_t encoded, pixels[PIXELS];
} frames[FRAMES];
static ALIGNED sem_t empty, full;

static uint64_t stage(sem_t *input, sem_t *output, int decoding) {
    uint64_t done = 0;
    for (; running(); done++) {
        sem_wait(input);
        struct frame *frame = &frames[done % FRAMES];
        for (int pass = 0; pass < PASSES; pass++) {
            ADD(*(decoding ? &frame->decoded : &frame->encoded), 1);
            ADD(frame->pixels[pass % PIXELS], compute(pass, 16));
        }
        sem_post(output);
    }
    sem_post(output);
    return done;
}

static uint64_t decode(int id) { return stage(&empty, &full, 1); }
static uint64_t encode(int id) { return stage(&full, &empty, 0); }

int main(int argc, char **argv) {
    sem_init(&empty, 0, FRAMES);
    sem_init(&full, 0, 0);
    return run(argv, decode, encode);
}
