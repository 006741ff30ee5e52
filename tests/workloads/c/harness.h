/* What the C and C++ workloads share. Each runs for argv[1] seconds and prints its rate of useful
 * work. Compiled with -DPADDED, it is its own padded twin. */
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Two lines, because some CPUs fetch lines in pairs. */
#define ALIGNED __attribute__((aligned(128)))
#ifdef PADDED
#define APART ALIGNED
#else
#define APART
#endif

#ifndef THREADS
#define THREADS 2
#endif

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define ADD(place, value) __atomic_fetch_add(&(place), value, __ATOMIC_RELAXED)
#define SWAP(place, value) __atomic_exchange_n(&(place), value, __ATOMIC_SEQ_CST)
#define REPLACE(place, expected, value) \
    __atomic_compare_exchange_n(&(place), &(expected), value, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)

static struct ALIGNED { int stopped; } harness;

static inline int running(void) { return !LOAD(harness.stopped); }

/* Stands for computation: a few nanoseconds a round, all in registers. */
static inline uint64_t compute(uint64_t state, int rounds) {
    for (int i = 0; i < rounds; i++) {
        state = (state ^ state >> 29) * 0xbf58476d1ce4e5b9u + 1;
        __asm__ volatile("" : "+r"(state));
    }
    return state;
}

/* Stands for the work of a real program: it reads and writes memory of the thread's own. */
static __attribute__((noinline, unused)) uint64_t digest(uint64_t state, int rounds) {
    static __thread uint16_t counts[2048];
    while (rounds--) {
        state = state * 0xd1342543de82ef95u + counts[state >> 53] + 1;
        counts[state >> 37 & 2047] = (uint16_t)(state >> 16);
    }
    return state;
}

static inline double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static inline double seconds(char **argv) { return argv[1] ? atof(argv[1]) : 2; }

/* Runs until `running` says to stop, and returns the operations that count as useful. */
typedef uint64_t worker_fn(int id);

struct harness_thread {
    pthread_t handle;
    worker_fn *work;
    int id;
    uint64_t done;
};

static inline void *harness_start(void *argument) {
    struct harness_thread *thread = (struct harness_thread *)argument;
    thread->done = thread->work(thread->id);
    return NULL;
}

/* Thread 0 runs `first` and the others `rest`. Returns operations a second. */
static inline double measure(double duration, int count, worker_fn *first, worker_fn *rest) {
    struct harness_thread threads[count];
    double start = now();
    for (int id = 0; id < count; id++) {
        threads[id].work = id ? rest : first;
        threads[id].id = id;
        if (pthread_create(&threads[id].handle, NULL, harness_start, &threads[id])) abort();
    }
    while (now() - start < duration) usleep(20000);
    STORE(harness.stopped, 1);
    uint64_t done = 0;
    for (int id = 0; id < count; id++) {
        pthread_join(threads[id].handle, NULL);
        done += threads[id].done;
    }
    return done / (now() - start);
}

static inline int report(double rate) {
    printf("%.0f operations/s\n", rate);
    return 0;
}

static inline int run(char **argv, worker_fn *first, worker_fn *rest) {
    return report(measure(seconds(argv), THREADS, first, rest));
}
