/*
 * Feeds the stand-in PMU samples of this program's own code and data, from a script:
 *
 *     CPU CALLER SITE OFFSET DATA_SRC CYCLES COUNT
 *
 * Each CPU has a thread, and the rows are carried out in order. SITE 2 is in the kernel, and
 * OFFSET -1 means no address.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>

enum { CPUS = 4, BURST = 1000 };

struct record {
    uint64_t ip, addr, data_src, weight;
};

_Alignas(4096) volatile long table[2048];

static struct record burst[BURST];
static int device, caller, count;
static long offset;
static sem_t go[CPUS], done;

long reader(void) { return table[0]; }
void writer(void) { table[1] = 1; }

/* The C library's wrapper would add a frame that has no frame pointer. */
static void deliver(void) {
    long written, size = count * sizeof(struct record);
    __asm__ volatile("syscall" : "=a"(written)
                     : "a"(SYS_write), "D"(device), "S"(burst), "d"(size) : "rcx", "r11", "memory");
    if (written != size) errx(1, "the stand-in PMU said %ld", written);
}

void by_request(void) { deliver(); }
void by_timer(void) { deliver(); }

static void *work(void *cpu) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET((long)cpu, &only);
    for (;;) {
        while (sem_wait(&go[(long)cpu])) {}
        if (sched_setaffinity(0, sizeof only, &only)) err(1, "CPU %ld", (long)cpu);
        /* The first touch puts a page on this CPU's node. */
        if (offset >= 0) table[offset / 8] = 1;
        (caller ? by_timer : by_request)();
        sem_post(&done);
    }
}

int main(int argc, char **argv) {
    uint64_t sites[] = {(uint64_t)reader, (uint64_t)writer, 0xffffffff81000100};
    FILE *script = argc == 2 ? fopen(argv[1], "r") : NULL;
    if (!script || (device = open("/dev/stand_in", O_WRONLY)) < 0) err(1, "cannot start");
    sem_init(&done, 0, 0);
    for (long cpu = 0; cpu < CPUS; cpu++) {
        pthread_t thread;
        sem_init(&go[cpu], 0, 0);
        pthread_create(&thread, NULL, work, (void *)cpu);
    }
    struct record record;
    int cpu, site;
    while (fscanf(script, "%d %d %d %ld %lx %lu %d", &cpu, &caller, &site, &offset,
                  &record.data_src, &record.weight, &count) == 7 && count <= BURST) {
        record.ip = sites[site];
        record.addr = offset < 0 ? 0 : (uint64_t)table + offset;
        for (int i = 0; i < count; i++) burst[i] = record;
        sem_post(&go[cpu]);
        while (sem_wait(&done)) {}
    }
    return !feof(script);
}
