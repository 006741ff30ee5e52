/* For each segment of a ray, a thread clears its slice of one scratch array, adds to it and sums
 * it. The slices meet in the middle of a line. After mit-crpg/OpenMOC#82. */
#include "harness.h"

enum { GROUPS = 13, ANGLES = 3 };

ALIGNED struct slice { APART double flux[GROUPS]; } scratch[THREADS];

__attribute__((noipa)) static void clear(double *flux, int groups) {
    memset(flux, 0, groups * sizeof *flux);
}

__attribute__((noipa)) static void attenuate(double *flux, int groups, double weight) {
    for (int group = 0; group < groups; group++) flux[group] += weight * (group + 1);
}

__attribute__((noipa)) static double total(const double *flux, int groups) {
    double sum = 0;
    for (int group = 0; group < groups; group++) sum += flux[group];
    return sum;
}

static uint64_t trace(int id) {
    double *flux = scratch[id].flux;
    uint64_t segments = 0, ray = id;
    for (; running(); segments++) {
        clear(flux, GROUPS);
        for (int angle = 0; angle < ANGLES; angle++) {
            ray = digest(ray, 12);
            attenuate(flux, GROUPS, (ray >> 54) / 1024.0);
        }
        ray = digest(ray + (int64_t)total(flux, GROUPS), 12);
    }
    return segments;
}

int main(int argc, char **argv) { return run(argv, trace, trace); }
