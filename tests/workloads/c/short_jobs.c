/* Two threads share each job, and count their progress in its descriptor. A job lasts a quarter of
 * a millisecond, so its line is cold again before a sample of it can be followed up. */
#include "harness.h"

enum { JOBS_A_SECOND = 4000, JOBS = 1 << 18 };

struct ALIGNED job {
    uint64_t parsed;
    APART uint64_t encoded;
};

static struct ALIGNED { struct job *jobs; double start; } schedule;

static uint64_t work(int id) {
    uint64_t items = 0;
    for (uint64_t state = id; running(); items += 100) {
        struct job *job = &schedule.jobs[(long)((now() - schedule.start) * JOBS_A_SECOND) % JOBS];
        for (int item = 0; item < 100; item++) {
            state = compute(state, 4);
            ADD(*(id ? &job->encoded : &job->parsed), 1);
        }
    }
    return items;
}

int main(int argc, char **argv) {
    schedule.jobs = aligned_alloc(128, JOBS * sizeof *schedule.jobs);
    schedule.start = now();
    return run(argv, work, work);
}
