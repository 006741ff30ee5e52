/* Each worker fits a line to its own points, in a record that is exactly one cache line long. But
 * calloc aligns the array to 16 bytes only, so one worker's sums share a line with the next one's
 * inputs. After the linear_regression program of the Phoenix benchmarks. */
#include "harness.h"

enum { POINTS = 256 };

struct fit {
    APART const int8_t *points;
    int64_t count;
    int64_t rounds;
    int64_t sum_x;
    int64_t sum_y;
    int64_t sum_xx;
    int64_t sum_yy;
    int64_t sum_xy;
};

static struct ALIGNED { struct fit *fits; int8_t points[2 * POINTS]; } job;

static uint64_t fit_line(int id) {
    struct fit *fit = &job.fits[id];
    for (; running(); fit->rounds++)
        for (int i = 0; i < LOAD(fit->count); i++) {
            int64_t x = fit->points[2 * i], y = fit->points[2 * i + 1];
            fit->sum_x += x;
            fit->sum_y += y;
            fit->sum_xx += x * x;
            fit->sum_yy += y * y;
            fit->sum_xy += x * y;
        }
    return fit->rounds;
}

int main(int argc, char **argv) {
#ifdef PADDED
    job.fits = aligned_alloc(128, THREADS * sizeof *job.fits);
#else
    /* Some blocks start a line by chance: take one that starts well within one. */
    for (int tries = 0; tries < 8 && (uintptr_t)job.fits % 64 != 32; tries++)
        job.fits = calloc(THREADS, sizeof *job.fits);
#endif
    for (int i = 0; i < 2 * POINTS; i++) job.points[i] = compute(i, 2) | 1;
    for (int id = 0; id < THREADS; id++) job.fits[id] = (struct fit){job.points, POINTS};
    return run(argv, fit_line, fit_line);
}
