/* Two threads that share a line on Arm64, in the way that the argument names. It prints both
 * threads' rounds for each SIGUSR1. At SIGTERM it ends, and fails if any update was lost. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINE _Alignas(128)
#define KEPT __attribute__((noipa))

struct Stats {
    long sent, received;
};
struct Queue {
    long low, high;
    int slots[4];
};
struct Bank {
    pthread_spinlock_t loans_lock;
    pthread_mutex_t savings_lock;
};
struct Distant {
    long first;
    char between[64];
    long second;
};

LINE struct Stats stats;
LINE struct Distant distant;
LINE __thread struct Stats local;
struct Side {
    LINE volatile long rounds;
    void *volatile shared;
} sides[2];
LINE volatile int running = 1;

/* The loop's own memory is seldom touched, so that it takes none of the few windows that an
 * emulated profiler can afford. */
enum { BATCH = 4096 };
#define WORKER(name, work)                                           \
    KEPT static void *name(void *argument) {                         \
        struct Side *side = argument;                                \
        for (void *shared; shared = side->shared, running; side->rounds += BATCH) \
            for (int round = 0; round < BATCH; round++) work;        \
        return NULL;                                                 \
    }
#define ADD(field) __atomic_fetch_add(&(field), 1, __ATOMIC_RELAXED)

/* Each add is a call of a helper. */
WORKER(send_packets, ADD(stats.sent))
WORKER(receive_packets, ADD(stats.received))
WORKER(count_first, ADD(distant.first))
WORKER(count_second, ADD(distant.second))

static inline void add_exclusively(long *field) {
    long sum, failed;
    __asm__ volatile("1: ldxr %0, %2; add %0, %0, 1; stxr %w1, %0, %2; cbnz %w1, 1b"
                     : "=&r"(sum), "=&r"(failed), "+Q"(*field));
}
WORKER(send_exclusively, add_exclusively(&stats.sent))
WORKER(receive_exclusively, add_exclusively(&stats.received))

KEPT static void widen(struct Queue *queue, long round) {
    queue->low = -round;
    queue->high = round;
}
KEPT static void fill(struct Queue *queue, int round) { queue->slots[round & 3]++; }
WORKER(widen_queue, widen(shared, round))
WORKER(fill_queue, fill(shared, round))

KEPT static void lend(struct Bank *bank) {
    pthread_spin_lock(&bank->loans_lock);
    pthread_spin_unlock(&bank->loans_lock);
    __asm__ volatile("");
}
KEPT static void save(struct Bank *bank) {
    pthread_mutex_lock(&bank->savings_lock);
    pthread_mutex_unlock(&bank->savings_lock);
    __asm__ volatile("");
}
WORKER(serve_loans, lend(shared))
WORKER(serve_savings, save(shared))

/* The load overwrites the thread pointer, so a sample's address has to come from the kernel's copy. */
static inline void read_own(int is_first) {
    __asm__ volatile("mrs x9, tpidr_el0; add x9, x9, :tprel_lo12:local; ldr x9, [x9, 8]; b 1f; 1:" ::: "x9");
    if (is_first) sides[1].shared = &local;
}
WORKER(read_local, read_own(!round))
WORKER(write_local, ADD(((struct Stats *)shared)->sent))

static const struct {
    const char *name;
    void *(*workers[2])(void *);
    long *counters[2];
    /* Of the heap object that both are given. */
    uint8_t tag;
} ways[] = {
    {"helpers", {send_packets, receive_packets}, {&stats.sent, &stats.received}},
    {"exclusives", {send_exclusively, receive_exclusively}, {&stats.sent, &stats.received}},
    {"distant", {count_first, count_second}, {&distant.first, &distant.second}},
    {"heap", {widen_queue, fill_queue}},
    {"tagged", {widen_queue, fill_queue}, .tag = 0xb4},
    {"locks", {serve_loans, serve_savings}},
    {"local", {read_local, write_local}},
};

int main(int argc, char **argv) {
    __auto_type way = ways;
    while (strcmp(way->name, argv[1])) way++;
    uintptr_t object = (uintptr_t)memset(aligned_alloc(128, 128), 0, 128);
    sides[0].shared = sides[1].shared = (void *)(object | (uintptr_t)way->tag << 56);

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    pthread_t threads[2];
    for (int side = 0; side < 2; side++) pthread_create(&threads[side], NULL, way->workers[side], &sides[side]);
    do fprintf(stderr, "%ld %ld\n", sides[0].rounds, sides[1].rounds);
    while (sigwaitinfo(&signals, NULL) != SIGTERM);

    running = 0;
    for (int side = 0; side < 2; side++) {
        pthread_join(threads[side], NULL);
        if (way->counters[side] && *way->counters[side] != sides[side].rounds) return 1;
    }
}
