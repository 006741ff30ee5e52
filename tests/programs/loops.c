/* OpenMP loops that contend in different ways. A macro chooses one, and it runs until it is ended. */
#include <omp.h>

enum { THREADS = 2, CELLS = 4096, BINS = 16 };

double heat[CELLS], total;
long bins[BINS][THREADS];
struct { _Alignas(64) volatile int any_left; volatile int limit; } search;

int main(void) {
    for (long step = 1;; step++) {
#if defined DEALT
#pragma omp parallel for schedule(static, 1) num_threads(THREADS)
        for (int i = 0; i < CELLS; i++) heat[i] = heat[i] / 2 + step;
#elif defined BINNED
#pragma omp parallel for num_threads(THREADS) /* Short, but longer than arming takes. */
        for (unsigned i = 0; i < 1 << 20; i++) bins[i * 2654435761u >> 28][omp_get_thread_num()]++;
#elif defined SUMMED
#pragma omp parallel for num_threads(THREADS)
        for (int i = 0; i < 1 << 28; i++) {
#pragma omp atomic
            total += i;
        }
#elif defined FLAGGED
#pragma omp parallel for num_threads(THREADS)
        for (int i = 0; i < 1 << 28; i++) {
            if (i >= search.limit) search.any_left = 1;
            __atomic_thread_fence(__ATOMIC_SEQ_CST);
        }
#endif
    }
}
