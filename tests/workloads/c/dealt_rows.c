/* An image far larger than the first-level cache is dealt out pixel by pixel, so the threads sweep
 * the same lines at a steady pace, not always together. The twin deals out halves. */
#include "harness.h"

enum { PIXELS = 200000 };

ALIGNED volatile uint64_t image[PIXELS];
static struct ALIGNED {
    pthread_barrier_t barrier;
    int go_on;
} team;

static uint64_t shade(int id) {
#ifdef PADDED
    long first = id * PIXELS / THREADS, end = first + PIXELS / THREADS, step = 1;
#else
    long first = id, end = PIXELS, step = THREADS;
#endif
    for (uint64_t frame = 1;; frame++) {
        for (long pixel = first; pixel < end; pixel += step) image[pixel] = pixel * frame;
        if (pthread_barrier_wait(&team.barrier)) team.go_on = running();
        pthread_barrier_wait(&team.barrier);
        if (!team.go_on) return frame;
    }
}

int main(int argc, char **argv) {
    pthread_barrier_init(&team.barrier, NULL, THREADS);
    return run(argv, shade, shade);
}
